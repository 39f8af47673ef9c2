"""The records of a run, as they are stored."""
