"""One call of a torch function, as a function of its tensors that can be made again and changes none of them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

# Where the layers that have a dropout inside take its rate.
_RATES = {"scaled_dot_product_attention": 4, "multi_head_attention_forward": 10}
DRAWS = ("rand", "randn", "rand_like", "randn_like", "uniform_", "normal_", "exponential_")
_RECURRENT = ("lstm", "gru", "rnn_tanh", "rnn_relu")


def name_of(function: Any) -> str:
    name = str(getattr(function, "__name__", type(function).__name__))
    name = str(getattr(function.__self__, "__name__", name)) if name == "__get__" else name
    return name.strip("_") if name.startswith("__") else name


def tensors_in(tree: Any) -> list[Any]:
    return [x for x in pytree.tree_leaves(tree) if torch.is_tensor(x)]


def with_tensors(change: Callable[[Any], Any], tree: Any) -> Any:
    """pytree would turn a torch.Size into a tuple, and copy what needs no change."""
    if torch.is_tensor(tree):
        return change(tree)
    if type(tree) in (tuple, list):
        return type(tree)(with_tensors(change, part) for part in tree)
    return {key: with_tensors(change, part) for key, part in tree.items()} if type(tree) is dict else tree


def arguments_in(tree: Any) -> list[Any]:
    """The tensors that `with_tensors` reaches, in its order."""
    found: list[Any] = []
    with_tensors(found.append, tree)
    return found


class Repeatable:
    """Its results are what the call returns, and then the other arguments that it writes to."""

    def __init__(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], written: Collection[int]) -> None:
        self.function, self.written = function, written
        self.places = [id(x) for x in arguments_in((args, kwargs))]
        self.places = [self.places.index(place) for place in self.places]  # a tensor that is given twice stays one
        self.plan = with_tensors(lambda x: _HOLE, (args, kwargs))
        self.tracked = torch.is_grad_enabled()
        kinds = (kind for kind in ("cpu", "cuda") if torch.is_autocast_enabled(kind))
        self.autocast = next(((kind, torch.get_autocast_dtype(kind)) for kind in kinds), None)

    def __call__(self, *tensors: Any) -> list[Any]:
        own = [x.clone() if position in self.written else x for position, x in enumerate(tensors)]
        filling = iter(own[place] for place in self.places)
        args, kwargs = with_tensors(lambda hole: next(filling), self.plan)
        kind, dtype = self.autocast or (tensors[0].device.type if tensors else "cpu", None)
        with (
            torch.set_grad_enabled(self.tracked and torch.is_grad_enabled()),
            torch.autocast(kind, dtype, enabled=dtype is not None, cache_enabled=False),
        ):
            results = results_of(self.function(*args, **kwargs), [own[position] for position in self.written])
        return results if self.tracked else [y.detach() for y in results]


def results_of(result: Any, written: Sequence[Any]) -> list[Any]:
    returned = tensors_in(tuple(result) if isinstance(result, tuple) else result)
    return [*returned, *(x for x in written if not any(x is y for y in returned))]


def without_dropout(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, Any]:
    """Such a layer's draw cannot be read, so it is judged at rest."""
    if name in _RECURRENT:
        return tuple(0.0 if type(x) is float else x for x in args), kwargs
    if name not in _RATES:
        return args, kwargs
    if "dropout_p" in kwargs:
        return args, {**kwargs, "dropout_p": 0.0}
    return tuple(0.0 if position == _RATES[name] else x for position, x in enumerate(args)), kwargs


def drawn_alike(name: str, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """In float32 and then cast, since each dtype would draw other numbers from one seed."""
    like = next(iter(arguments_in((args, kwargs))), None)
    if "out" in kwargs or not (dtype := kwargs.get("dtype") or getattr(like, "dtype", None)) or dtype.is_complex:
        return function(*args, **kwargs)
    if name.endswith("_"):
        return args[0].copy_(function(torch.empty_like(args[0], dtype=torch.float32), *args[1:], **kwargs))
    return function(*args, **{**kwargs, "dtype": torch.float32}).to(dtype)


def written_through(view: Any, written: Any) -> Callable[[Any, Any], list[Any]]:
    """What a tensor holds after a write to another view of its memory. Both are given as (shape, strides, offset)."""

    def through(old: Any, new: Any) -> list[Any]:
        if not (old.numel() and new.numel()):
            return [old]
        ends = (
            start + sum((n - 1) * step for n, step in zip(shape, steps, strict=True))
            for shape, steps, start in (view, written)
        )
        places = torch.arange(max(ends) + 1, device=old.device)
        source = torch.full_like(places, -1).index_put(
            (places.as_strided(*written).reshape(-1),), torch.arange(new.numel(), device=old.device)
        )
        picked = source[places.as_strided(*view)]
        return [torch.where(picked < 0, old, new.reshape(-1)[picked.clamp(min=0)])]

    return through


_HOLE = torch.empty(0)
