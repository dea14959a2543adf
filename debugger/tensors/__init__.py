"""Tensors in files, and the one rule for their differences and masks."""
