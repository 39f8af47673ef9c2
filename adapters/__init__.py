"""Run one call in one framework and say what happened."""
