"""A recurrent tagger, and its ports to flax linen and to a Sequential Keras model."""
