"""Shrink a finding; write and read a bug report."""
