"""Kernels written in JAX."""
