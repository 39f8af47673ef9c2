"""The harness's end of a worker: start it, send it calls, and keep it within its limits."""
