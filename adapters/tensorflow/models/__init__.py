"""Traces a Keras model whose backend is TensorFlow."""
