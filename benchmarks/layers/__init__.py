"""A benchmark of false alarms: layers that others wrote, each passed to `layerdiff.check` as it is.

It needs transformers, timm and equinox beside layerdiff's torch, jax and keras extras. Nothing is downloaded.
"""

import os

# Keras reads this once, on import, and `against=` needs torch or jax.
os.environ.setdefault("KERAS_BACKEND", "jax")
