"""A small GPT, and its ports to flax linen and to a subclassed Keras model."""
