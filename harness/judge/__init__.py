"""Decide whether one observation of one case is right. Nothing here calls a framework."""
