"""One module for each runtime, and the worker processes that run them."""
