"""Load a model, infer its shapes, find its inputs and cut its graph."""
