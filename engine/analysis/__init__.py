"""Questions about a trained model: how good it is, and what happens inside it."""
