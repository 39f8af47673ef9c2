"""A whole run: cut it into jobs, do them here or on a cluster, and store the results."""
