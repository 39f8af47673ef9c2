"""Kernels written in PyTorch."""
