"""What follows from a stored run: its coverage, its verdict, and how it stands against earlier ones."""
