import io
import math

import numpy as np
import pytest

from layerdiff.adapters.call import Call, Greeting, Inference, Observation, Tensor, Type
from layerdiff.adapters.worker.messages import ProtocolError, receive, send

X = Tensor(np.arange(6, dtype=np.float32).reshape(2, 3).T, "bfloat16", "sliced")
SCALAR = Tensor(np.array(np.nan), "float64")
EMPTY = Tensor(np.empty((0, 2), bool), "bool")
CALL = Call(
    "op", "api", {"x": X, "bias": None, "mask": EMPTY}, {"pads": ((1, 2), 3), "p": math.inf}, ("x",), (SCALAR, None)
)


def encoded(message):
    stream = io.BytesIO()
    send(stream, message)
    return stream.getvalue()


@pytest.mark.parametrize(
    "message",
    [
        CALL,
        Observation("raised", "gradient", "π", (X,), {"x": SCALAR, "w": None}, ("x",)),
        Observation(tangents=(None, X), inferences=(Inference("meta", outputs=(Type("float16", (2, None)),)),)),
        Greeting({"torch": "2"}, ("cpu",)),
    ],
)
def test_a_message_comes_back_the_same(message):
    assert repr(receive(io.BytesIO(encoded(message)))) == repr(message)


@pytest.mark.parametrize("length", [0, 2, 30, -1])
def test_a_cut_message_is_the_end(length):
    with pytest.raises(EOFError):
        receive(io.BytesIO(encoded(CALL)[:length]))


@pytest.mark.parametrize(
    "data", [b"Welcome!", b"\x02\0\0\0{]", encoded(CALL).replace(b'"version": 1', b'"version": 2')]
)
def test_anything_else_is_refused(data):
    with pytest.raises(ProtocolError):
        receive(io.BytesIO(data))
