"""A run's folder on disk: write it safely, read it back, and merge several."""
