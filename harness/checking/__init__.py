"""`layerdiff.check`: the same search, on a user's function in the user's process."""
