"""A small ResNet, and its ports to flax nnx and to a functional Keras model."""
