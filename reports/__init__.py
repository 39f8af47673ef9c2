"""The stored run, and its tables and pages."""
