"""What a framework is asked, and what it answered. Plain data, so that it can cross to another interpreter."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy.typing as npt

from .capabilities import Capabilities

Stage = Literal["forward", "gradient", "jvp", "second_order"]
Status = Literal["ok", "unsupported", "raised", "crashed", "hung"]
Mishap = Literal["", "out of memory", "unusable device"]


@dataclass(frozen=True)
class Tensor:
    """Values with the name of their dtype. NumPy has no bfloat16 or float8, so float32 holds those values, exactly."""

    values: npt.NDArray[Any]
    dtype: str
    layout: str = "contiguous"


@dataclass(frozen=True)
class Call:
    """One forward pass and, if `differentiate` names any tensors, one backward pass or a higher derivative.

    With g the gradients for the cotangents, and t a tangent for each differentiated tensor, `derivative` asks for:
      "jvp": the outputs' derivative along t, in place of the backward pass. There are no cotangents.
      "forward_over_reverse": the derivative of g along t.
      "reverse_over_reverse": the gradients of Σ g·t, which is the same Hessian-vector product.
      "forward_over_forward": the same again, with no backward pass. Its element i is the outputs' second derivative
        along t and along that element, times the cotangents.

    A `placement` that the target does not have counts as "first":
      "first", "other": every tensor is on the first device, or on the last.
      "sharded", "sharded_last": each is split over two devices along its first, or last, axis of even length. One that
      has no such axis is on both.

    A `way` is a kind of call that programs make, and has the same right answer as the plain one:
      "no_grad": inference, with nothing recorded for a backward pass. `differentiate` is empty. A key and a value that
        equal the query are that very tensor, as in self-attention.
      "backward_twice": the gradients are those of a second backward pass over a kept graph.
      "inplace_output": the outputs are read, then changed in place, and the backward pass starts from there.
      "vmap", "vmap_last": the call is one slice of a map over a new first, or last, axis of its first tensor.
      "vmap_others", "vmap_all": the map is over all tensors but the first, as for an ensemble, or over all.
      "vmap_gradients": the backward pass is inside the map too, as for per-sample gradients.
      "vmap_sums": each slice of the first output leaves only a weighted sum, as for per-sample losses. The weights
        are 0 and 1, so that the sums spell out the output. `differentiate` is empty.
      "out": the output is written to a tensor that is passed as `out=`. `differentiate` is empty.
      "inplace": the op's in-place form works on a copy of the first tensor.

    Details may follow, as in "vmap axis=2 slices=129" or "out layout=sliced". The `axis` of "vmap_sums" is that
    along which the outputs are stacked: the first if it is 0, and else the last.
    """

    op: str
    api: str
    tensors: Mapping[str, Tensor | None]  # in the op's order; None for an absent one
    options: Mapping[str, Any]
    differentiate: tuple[str, ...] = ()
    cotangents: tuple[Tensor | None, ...] = ()  # one per output; None leaves that output out of the backward pass
    derivative: str = ""
    tangents: Mapping[str, Tensor] = field(default_factory=dict)
    placement: str = "first"
    compute: str = ""  # mixed precision: the 16-bit dtype that autocast, a policy or a layer's `dtype` is set to
    infer: bool = False  # whether to ask, after the real call, what the framework infers without running
    stock: bool = False  # whether to do without the adapter's `Override`, so that float64 may be narrowed
    way: str = ""
    screen: bool = False  # whether a compiler may leave its code unoptimised. The result can then only pass a case.
    outputs: tuple[tuple[int, ...], ...] = ()  # their shapes, for a way that must know them beforehand

    @property
    def kind_of_way(self) -> str:
        return self.way.partition(" ")[0]

    @property
    def details_of_way(self) -> dict[str, str]:
        return dict(part.split("=") for part in self.way.split(" ")[1:])

    @property
    def float_dtype(self) -> str:
        """That of its first tensor of floats, if it has one."""
        return next((x.dtype for x in self.tensors.values() if x and "float" in x.dtype), "")

    @property
    def stage(self) -> Stage:
        """The last that the call reaches."""
        if self.derivative:
            return "jvp" if self.derivative == "jvp" else "second_order"
        return "gradient" if self.differentiate else "forward"


@dataclass(frozen=True)
class Calls:
    """Each run stands for `count` calls, whose values lie one after another along a first axis of its tensors."""

    runs: tuple[Call, ...]
    counts: tuple[int, ...]


@dataclass(frozen=True)
class Type:
    """A tensor as a framework infers it. None stands for a length, or a rank, that it does not know."""

    dtype: str
    shape: tuple[int | None, ...] | None
    weak: bool = False


@dataclass(frozen=True)
class Inference:
    """What one probe says of a call. After a failure in the backward pass, `outputs` is still filled."""

    probe: str  # in the framework's words, such as "jax.eval_shape"
    status: Status = "ok"  # "unsupported" if the framework says that it cannot know, as when a shape depends on values
    stage: Stage = "forward"
    message: str = ""
    outputs: tuple[Type, ...] = ()
    gradients: Mapping[str, Type] = field(default_factory=dict)  # those that the probe gives
    caveat: str = ""  # why a failure is minor: it says more of the way of calling than of the function


@dataclass(frozen=True)
class Misplaced:
    """A result that came back on other devices than its inputs'."""

    item: int | str  # an output's index, or the tensor whose gradient it is
    got: str
    want: str


@dataclass(frozen=True)
class Observation:
    """What happened. After a failure in a later stage, the results of the earlier ones are still there."""

    status: Status = "ok"
    stage: Stage = "forward"  # where it stopped, unless the status is "ok"
    message: str = ""
    outputs: tuple[Tensor, ...] = ()
    gradients: Mapping[str, Tensor | None] = field(default_factory=dict)  # None: the framework gave no gradient
    changed: tuple[str, ...] = ()  # the inputs that the call wrote to
    refused: bool = False  # whether "unsupported" is the framework's word, and not the binding's
    tangents: tuple[Tensor | None, ...] | None = None  # of a jvp, for each output
    second: Mapping[str, Tensor | None] | None = None  # of a second derivative, for each differentiated tensor
    caveat: str = ""  # why the function's author cannot be taken to have promised this kind of call
    inferences: tuple[Inference, ...] = ()
    retraced: str = ""  # with `infer`: what was traced again when the same call was made again, if anything
    misplaced: tuple[Misplaced, ...] = ()
    compiled_at: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # the shapes, if they were other ones
    returns: str = ""  # these three are what the api documents, from the mark of its binding
    precision: str = ""
    trade: tuple[str, str] | None = None
    rounded: Mapping[str, float] = field(default_factory=dict)  # options that its format rounds, as it holds them
    mishap: Mishap = ""  # what befell the process. See `drivers.mishaps`.
    seconds: float = field(default=0.0, compare=False)  # of a worker's processor time


@dataclass(frozen=True)
class Greeting:
    """A worker's first message."""

    versions: Mapping[str, str] = field(default_factory=dict)
    devices: tuple[str, ...] = ()
    problem: str = ""  # what the machine lacks, if the worker cannot serve
    switches: Mapping[str, str] = field(default_factory=dict)  # the settings in its process that affect results
    broken: Mapping[str, str] = field(default_factory=dict)  # libraries that cannot be imported, and why
    capabilities: Capabilities | None = None  # of a plug-in, whose driver declares them
    code: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # where what computes is, by name, if it is known
    words: tuple[str, ...] = ()  # the strings in start-up and plug-in code, which may name environment variables
