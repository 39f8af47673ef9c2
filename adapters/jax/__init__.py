"""jax, with flax and optax.

A flax layer gets its parameters from initialisers that return our tensors: gradients flow through them, and no
random numbers are compiled. Its `dtype` is None, so that flax promotes, unless the call asks for mixed precision.
"""
