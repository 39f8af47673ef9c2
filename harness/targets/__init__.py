"""What is under test: targets, their configuration and workers, and each function as a subject."""
