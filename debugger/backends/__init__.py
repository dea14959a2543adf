"""Backend specs, and the worker processes that run them."""
