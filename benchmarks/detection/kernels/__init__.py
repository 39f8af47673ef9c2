"""The kernels, in one package for each framework and one module for each op family.

A function under `@planted` builds a kernel: the sound one for `fault=None`, otherwise the one with that fault.

The faults of a kernel named `real_*` show only in real use: at a model's sizes, in memory and calls as programs have
them, or over many elements or calls. Their modules go by what the fault needs.
"""
