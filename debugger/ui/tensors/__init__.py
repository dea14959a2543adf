"""What is shown of a pair of tensors, in plain NumPy. Nothing here judges: the verdict comes from the run."""
