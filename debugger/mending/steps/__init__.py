"""One module for each kind of remedy. `search.py` lists them in order."""
