"""Trace a whole model in torch."""
