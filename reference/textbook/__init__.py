"""Standard algorithms: the formulas that textbooks and frameworks use, though they lose digits in places.

Each equals its op in exact arithmetic. The judge adds rounding noise to their steps to learn what a sound kernel may
lose. A formula known to be bad, such as a one-pass variance or an unshifted exp, does not belong here.
"""
