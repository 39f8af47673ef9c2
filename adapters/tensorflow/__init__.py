"""TensorFlow's own functions. The adapter takes the ops that `tf.*` lacks from the Keras bindings."""
