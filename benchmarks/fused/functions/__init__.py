"""The fused functions: a plain reference, then the kernel that its author would write to replace it."""
