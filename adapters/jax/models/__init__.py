"""Trace a whole model in jax."""
