"""The stages of a comparison. Each takes values and returns values."""
