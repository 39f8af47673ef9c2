"""Whether fuzzing finds known defects of the frameworks, given only the op, the target and a short time."""
