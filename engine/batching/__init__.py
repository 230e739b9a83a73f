"""From a corpus to the tensors of each training step."""
