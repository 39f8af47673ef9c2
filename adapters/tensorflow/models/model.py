"""A Keras model on TensorFlow. It runs eagerly, and so does any tf.function inside it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any

import tensorflow as tf

from ...call import Tensor
from ...keras.models.arguments import mapped, tensors_in
from ...keras.models.network import Network
from ...keras.models.retyping import with_mask_of
from ...models.shelf import Shelf
from ...models.trace import Model, Trace, Visit
from ..driver import TensorFlowDriver
from ..eager_ops import current, is_numeric, watched_by, watching
from ..tensors import on_device, to_tensorflow
from .backward import pull
from .draws import Draws
from .spellings import COMPOSITES
from .tracer import EagerTracer
from .wholes import keeping_whole


class KerasOnTensorFlow(Model):
    adapter = "tensorflow"

    def __init__(self, network: Network) -> None:
        self._network, self._draws = network, Draws()
        self.label, self.dtype = network.label, network.dtype
        self.device = "cuda" if tf.config.list_logical_devices("GPU") else "cpu"  # where Keras puts a model
        self._driver = TensorFlowDriver("eager", self.device)

    @contextmanager
    def run(self, dtype: str, *, backward: bool, in_float32: Collection[str] = ()) -> Iterator[Trace]:
        with closing(Shelf()) as shelf:
            tracer = EagerTracer(trace := Trace(shelf), self._draws, promote=dtype == "float64" != self.dtype)
            with self._placed(), self._driver.preserved(), self._network.in_dtype(dtype, in_float32):
                self._forward(tracer, dtype, backward, in_float32)
                if backward:
                    trace.pull = self._placed()(partial(pull, trace, tracer.pullbacks))
                if tracer.pullbacks:  # which may call the model's layers, as a recomputed gradient does
                    trace.pull = self._network.resumable(trace.pull)
            yield trace

    def tensor(self, tensor: Tensor) -> Any:
        with self._placed():
            return to_tensorflow(tensor)

    def cast(self, x: Any, dtype: str) -> Any:
        return tf.cast(x, dtype)

    def _placed(self) -> Any:
        return on_device(self._driver.devices()[0])

    def _forward(self, tracer: EagerTracer, dtype: str, backward: bool, in_float32: Collection[str]) -> None:
        network = self._network
        inputs = mapped(partial(_input, tracer), network.inputs(dtype))
        for weight in network.weights:
            if is_numeric(weight.variable._value):
                tracer.hold(weight.variable._value, weight.role, weight.name)
        with ExitStack() as stack:
            stack.callback(tracer.undo.restore)
            stack.enter_context(network.visiting(partial(_visit, tracer), dtype, in_float32))
            stack.enter_context(tracer.recogniser.watching(COMPOSITES))
            stack.enter_context(keeping_whole(tracer, backward=backward))
            stack.enter_context(watching(tracer))
            outputs = {path or "output": _dense(y) for path, y in tensors_in(network.call(inputs)).items()}
        tracer.trace.outputs = {path: tracer.number(y) for path, y in outputs.items() if is_numeric(y)}


def _input(tracer: EagerTracer, name: str, x: Any) -> Any:
    if isinstance(x, tf.SparseTensor | tf.RaggedTensor):
        raise TypeError(f"the input {name} is a {type(x).__name__}, and only dense tensors can be traced")
    own = with_mask_of(x, tf.identity(x))  # Keras writes masks onto tensors
    if is_numeric(own):
        tracer.add(own, "input", name)
    return own


def _dense(y: Any) -> Any:
    if isinstance(y, tf.SparseTensor):
        return tf.sparse.to_dense(y)
    return y.to_tensor() if isinstance(y, tf.RaggedTensor) else tf.convert_to_tensor(y)


def _visit(
    tracer: EagerTracer,
    visit: Visit,
    layer: Any,
    call: Callable[..., Any],
    arguments: Sequence[Any],
    keywords: Mapping[str, Any],
) -> Any:
    if current() is not tracer:
        return call(*arguments, **keywords)
    with tracer.visiting(visit):
        start = len(tracer.trace.operations)
        result = tracer.recogniser.layer(layer, call, arguments, keywords)
        made = [y for y in tensors_in(result).values() if isinstance(y, tf.Tensor) and is_numeric(y)]
        numbers = list(map(tracer.number, made))  # what Python has made belongs to this layer
        if len(tracer.trace.operations) > start or not isinstance(result, tf.Tensor) or not numbers:
            return result
        with watched_by(None):
            same = with_mask_of(result, tf.identity(result))
            vars(same).update(vars(result))  # such as the logits that Keras' losses look for
        tracer.write("identity", numbers, [same], lambda x: [tf.identity(x)], moves="Dropout" not in visit.kind)
        return same
