"""What every stage works with: sides, their alignment, traces, and the judge."""
