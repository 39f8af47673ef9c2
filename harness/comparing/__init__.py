"""`layerdiff.compare`: find where a port first differs from its original, and why."""
