"""What a user brings to a check: example tensors, modules, and a reference in their own framework."""
