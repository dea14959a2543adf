"""Backends that simulate GPU defects on the CPU. The engine loads them as it would a user's, and knows none."""
