"""`fix`: from a run's findings to a model and a script that are seen to work."""
