"""The catalogue of upstream defects, which is in the top folder `defects`."""
