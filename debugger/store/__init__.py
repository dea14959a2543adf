"""Result types, and the stored run."""
