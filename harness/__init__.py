"""Differential testing of deep-learning frameworks against one NumPy reference."""
