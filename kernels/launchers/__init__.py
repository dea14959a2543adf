"""The Python side of each file in `cuda/`: it lays out the arguments, allocates the result and launches."""
