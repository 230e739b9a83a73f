"""A run's settings: what they mean, how they are read, and how open ones are chosen."""
