"""A comparison from start to end. `pipeline.py` lists the stages."""
