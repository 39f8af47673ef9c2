"""Whether a nightly with the shipped known file is red when something broke, and only then."""
