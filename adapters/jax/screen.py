"""XLA's settings for a screen: the same passes over the graph, and then machine code that is made in haste."""

from __future__ import annotations

from functools import cache

import jax

_OPTIONS: dict[str, int | bool] = {
    "xla_backend_optimization_level": 0,
    "xla_llvm_disable_expensive_passes": True,
    "xla_cpu_use_fusion_emitters": False,
    "xla_cpu_parallel_codegen_split_count": 1,
}


@cache
def screen_options() -> dict[str, int | bool]:
    """Those that this release has."""
    return {name: value for name, value in _OPTIONS.items() if _has(name)}


def _has(name: str) -> bool:
    try:
        jax.jit(lambda: 0).lower().compile({name: _OPTIONS[name]})
    except (RuntimeError, ValueError):
        return False
    return True
