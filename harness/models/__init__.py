"""What `audit` and `compare` share: open a model, cut its run into layers, and hold the result."""
