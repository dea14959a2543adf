"""Result types and the on-disk run."""
