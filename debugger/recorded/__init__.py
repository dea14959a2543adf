"""Hold a model against tensors from another framework, whose names it does not have."""
