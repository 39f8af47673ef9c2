"""jax, with flax and optax.

A flax layer gets its parameters from initialisers that return our tensors: gradients flow through them, and no
random numbers are compiled. Its compute dtype stays None, so that flax promotes as it does for its users.
"""
