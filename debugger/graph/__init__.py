"""A model's graph: loading, weights, shapes, cuts, and what operators do."""
