"""Every tensor's type, and the defects of the model itself."""
