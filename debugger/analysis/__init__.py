"""Trace, judge, locate and explain. This package knows no runtime by name, and prints nothing."""
