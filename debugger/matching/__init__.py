"""Find which tensors of two models mean the same, with no need for their names."""
