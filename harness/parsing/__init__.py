"""From what users type and save to values: times, sizes, names of ops and dtypes, and TOML files."""
