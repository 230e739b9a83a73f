"""What screens are handed: the model's thread, the run monitor, and other work off the screen."""
