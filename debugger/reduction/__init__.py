"""Make a stored finding fail again, and shrink it."""
