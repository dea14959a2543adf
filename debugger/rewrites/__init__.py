"""Rewrite nodes into others that mean the same, and mend the defects of a model."""
