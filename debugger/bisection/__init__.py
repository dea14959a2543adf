"""Find the releases of a runtime that broke and fixed a finding."""
