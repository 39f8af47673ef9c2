"""What may be asked of each op."""
