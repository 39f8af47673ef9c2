"""Flux and NNlib. A binding writes the Julia for a call, and worker.jl runs it."""
