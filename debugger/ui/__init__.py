"""The app: a thin front that starts runs and reads stored ones."""
