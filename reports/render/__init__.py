"""A run as tables, terminal output, JUnit XML and Markdown."""
