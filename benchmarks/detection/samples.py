"""The inputs of a usual hand-written test: three small unit-normal calls per op, the first with default options."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from detection.kernel import Kernel

Arguments = dict[str, Any]

_SHAPES = ((4, 8), (2, 3, 16), (5, 33))
_TYPICAL_OPTIONS: dict[str, tuple[Arguments, Arguments]] = {
    "leaky_relu": ({"negative_slope": 0.2}, {"negative_slope": 0.1}),
    "elu": ({"alpha": 0.5}, {}),
    "softplus": ({"beta": 2.0}, {}),
    "softmax": ({"dim": 1}, {}),
    "log_softmax": ({"dim": 1}, {}),
    "conv2d": ({"stride": 2, "padding": 1}, {"padding": "same", "dilation": 2}),
    "max_pool2d": ({"kernel_size": 3, "stride": 2, "padding": 1}, {"kernel_size": 3}),
    "avg_pool2d": ({"kernel_size": 3, "stride": 2, "padding": 1}, {"kernel_size": 3}),
    "batch_norm": ({"training": True}, {"training": True}),
    "scaled_dot_product_attention": ({"is_causal": True}, {"scale": 0.5}),
    "embedding": ({"padding_idx": 0}, {}),
    "mse_loss": ({"reduction": "sum"}, {"reduction": "none"}),
    "huber_loss": ({"reduction": "sum", "delta": 0.5}, {"reduction": "none"}),
    "sparse_softmax_cross_entropy": ({"label_smoothing": 0.1}, {"reduction": "none"}),
}
_POSITIONAL = {
    "linear": ("x", "weight"),
    "batched_matmul": ("x", "other"),
    "conv1d": ("x", "weight"),
    "conv2d": ("x", "weight"),
    "batch_norm": ("x", "running_mean", "running_var"),
    "scaled_dot_product_attention": ("query", "key", "value"),
    "lstm": ("x", "weight_ih", "weight_hh"),
    "embedding": ("x", "weight"),
    "mse_loss": ("x", "target"),
    "huber_loss": ("x", "target"),
    "sparse_softmax_cross_entropy": ("x", "target"),
}


@dataclass(frozen=True)
class Sample:
    """One call of an op. Float tensors are float64 NumPy arrays."""

    op: str
    tensors: Arguments
    options: Arguments

    @property
    def differentiable(self) -> list[str]:
        constant = ("weight",) if self.op == "sparse_softmax_cross_entropy" else ("running_mean", "running_var")
        return [name for name, array in self.tensors.items() if array.dtype.kind == "f" and name not in constant]

    def bind(self, function: Callable[..., Any], tensors: Arguments) -> Callable[..., tuple[Any, ...]]:
        """`function` of the differentiable tensors alone, the others taken from `tensors`. It returns a tuple."""

        def bound(*primals: Any) -> tuple[Any, ...]:
            keywords = tensors | dict(zip(self.differentiable, primals, strict=True))
            positional = [keywords.pop(name) for name in _POSITIONAL.get(self.op, ("x",))]
            result = function(*positional, **keywords, **self.options)
            if self.op == "batch_norm" and not isinstance(result, Sequence):  # it updates its statistics in place
                return result, tensors["running_mean"], tensors["running_var"]
            return tuple(result) if isinstance(result, Sequence) else (result,)

        return bound

    def for_function(self, function: Callable[..., Any]) -> "Sample":
        """Without the pinned options that `function` has built in, and so does not name."""
        named = inspect.signature(function).parameters
        return replace(self, options={name: value for name, value in self.options.items() if name in named})

    def carrying_gradients(self, outputs: Sequence[Any]) -> tuple[Any, ...]:
        """The leading outputs that take a cotangent: all but batch norm's statistics."""
        return tuple(outputs[:1] if self.op == "batch_norm" else outputs)


def _arguments(op: str, size: int, rng: np.random.Generator) -> Arguments:
    def normal(*shape: int) -> Any:
        return rng.standard_normal(shape)

    shape = _SHAPES[size]
    width, image = shape[-1], (2, 2 + size, 6 + size, 6 + size)
    match op:
        case "linear":
            return {"x": normal(*shape), "weight": normal(6, width), "bias": normal(6)}
        case "batched_matmul":
            return {"x": normal(*shape), "other": normal(*shape[:-2], width, 6)}
        case "bias_add":
            return {"x": normal(*shape), "bias": normal(width)}
        case "glu":
            return {"x": normal(*shape[:-1], 2 * width)}
        case "pad_constant":
            return {"x": normal(*shape), "pad": (1, 2)}
        case "dropout" | "channel_dropout":  # two generators cannot be compared, so nothing is left to chance
            return {"x": normal(*image[:3]), **({"training": False}, {"p": 0.0}, {"p": 1.0})[size]}
        case "group_norm":
            return {"x": normal(2, 4, *image[2:]), "num_groups": 2, "weight": normal(4), "bias": normal(4)}
        case "conv1d":
            return {"x": normal(*image[:3]), "weight": normal(4, image[1], 3), "bias": normal(4)}
        case "conv2d":
            return {"x": normal(*image), "weight": normal(4, image[1], 3, 3), "bias": normal(4)}
        case "max_pool2d" | "avg_pool2d":
            return {"x": normal(*image), "kernel_size": 2}
        case "batch_norm":
            vectors = {name: normal(shape[1]) for name in ("running_mean", "weight", "bias")}
            return {"x": normal(*shape), "running_var": rng.uniform(0.5, 1.5, shape[1]), **vectors}
        case "layer_norm" | "rms_norm":
            return {"x": normal(*shape), "weight": normal(width), "bias": normal(width)}
        case "scaled_dot_product_attention":
            length = (4, 8, 20)[size]
            tensors = {name: normal(2, 2, length, 8) for name in ("query", "key", "value")}
            mask = (rng.random((length, length)) < 0.7) | np.eye(length, dtype=bool)
            return tensors | ({"attn_mask": mask} if size == 2 else {})
        case "lstm":
            weights = {"weight_ih": normal(16, 3), "weight_hh": normal(16, 4), "bias": normal(16)}
            return {"x": normal(2, (3, 5, 10)[size], 3), **weights, "h0": normal(2, 4), "c0": normal(2, 4)}
        case "embedding":
            return {"x": rng.integers(10, size=shape[:-1]), "weight": normal(10, width)}
        case "mse_loss" | "huber_loss":
            return {"x": normal(*shape), "target": normal(*shape)}
        case "sparse_softmax_cross_entropy":
            labels = rng.integers(shape[1], size=(shape[0], *shape[2:]))
            weight = {"weight": rng.uniform(0.5, 1.5, shape[1])} if size == 2 else {}
            return {"x": normal(*shape), "target": labels, **weight}
    return {"x": normal(*shape)}


def narrowed(kernel: Kernel, arguments: Arguments) -> Sample:
    """The call with those of the arguments that the kernel names, and with its pinned options."""
    named = inspect.signature(kernel.function).parameters
    arguments = {name: value for name, value in arguments.items() if name in named}
    for name, allowed in kernel.options.items():
        choices = allowed if isinstance(allowed, list) else [allowed]
        if arguments.get(name) not in choices:
            arguments[name] = choices[0]
    tensors = {name: value for name, value in arguments.items() if isinstance(value, np.ndarray)}
    return Sample(kernel.op, tensors, {name: value for name, value in arguments.items() if name not in tensors})


def samples(kernel: Kernel, seed: int) -> list[Sample]:
    rng = np.random.default_rng(seed)
    typical = ({}, *_TYPICAL_OPTIONS.get(kernel.op, ({}, {})))
    return [narrowed(kernel, _arguments(kernel.op, size, rng) | options) for size, options in enumerate(typical)]
