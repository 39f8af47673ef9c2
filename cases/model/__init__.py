"""What a case is: dtypes, tensors, their values, and ids."""
