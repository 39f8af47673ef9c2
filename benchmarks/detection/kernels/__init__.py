"""The kernels, one module per framework and op family.

A function under `@planted` builds a kernel: the sound one for `fault=None`, otherwise the one with that fault.
"""
