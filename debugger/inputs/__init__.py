"""Read and generate samples."""
