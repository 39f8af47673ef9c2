"""Fused functions in jax."""
