"""TensorFlow's ops as the steps of a recorded program."""
