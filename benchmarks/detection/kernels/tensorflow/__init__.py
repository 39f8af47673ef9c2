"""Kernels written in TensorFlow."""
