"""Write a framework's part of a bug-report script, from the source of its binding."""
