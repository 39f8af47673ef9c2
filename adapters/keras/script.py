"""What Keras adds to its back end's part of a bug-report script. It mirrors the driver, and does not import Keras."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from ..call import Call
from ..scripts.excerpt import Excerpt
from ..scripts.wanted import Wanted
from .apis import PROBE, builds_layers

Lines = Callable[[Call, Wanted, Excerpt], Iterable[str]]


def lines(call: Call, wanted: Wanted, binding: Excerpt, backend: str, engine: Lines) -> Iterator[str]:
    """`engine` writes the back end's own lines."""
    if call.compute:
        yield f'keras.config.set_dtype_policy("mixed_{call.compute}")'
    if wanted.probe == PROBE:
        for name, x in call.tensors.items():
            if x:
                yield f'{name} = keras.KerasTensor({x.values.shape}, "{x.dtype}")'
        yield from binding.lines
        y = binding.outputs[int(wanted.item)]
        yield f"got_dtype, got_shape, got_weak = keras.backend.standardize_dtype({y}.dtype), tuple({y}.shape), False"
        return
    scope = ""
    if (
        backend == "tensorflow"
        and builds_layers(call)
        and (wanted.mode != "eager" or wanted.probe or call.kind_of_way == "vmap")
    ):
        scope = "with keras.StatelessScope(initialize_variables=False):  # tf.function allows no new variables"
    elif (backend, wanted.device) == ("torch", "cuda") and call.placement != "first":
        scope = 'with keras.device(f"cuda:{torch.cuda.device_count() - 1}"):'
    if scope:
        binding = replace(binding, lines=(scope, *(f"    {line}" for line in binding.lines)))
    yield from engine(replace(call, compute=""), wanted, binding)
