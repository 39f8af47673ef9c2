"""The process that runs one target. It needs only the adapters' folder, NumPy and the framework."""
