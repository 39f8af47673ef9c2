"""Trace a whole model in Keras."""
