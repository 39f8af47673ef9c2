"""Find what a failing case needs in order to fail, and tell whether another case has it."""
