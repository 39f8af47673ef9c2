"""MLX, on the CPU.

A layer gets our tensors as its attributes, through which gradients flow. Images have their channels last.
"""
