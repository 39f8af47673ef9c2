"""The wire format between a worker and its client.

A message is the length of its header (4 bytes, little-endian), the header (JSON), and then the bytes of its arrays
(C order, little-endian). There are no pickles, so the two ends need share neither a Python nor a NumPy version.
"""

from __future__ import annotations

import json
import struct
from collections.abc import Mapping, Sequence
from typing import IO, Any

import numpy as np

from ..call import Call, Calls, Greeting, Inference, Misplaced, Observation, Tensor, Type
from ..capabilities import Capabilities

VERSION = 1

Message = Call | Calls | Observation | Greeting

_RECORDS = {
    kind.__name__: kind for kind in (Call, Calls, Observation, Greeting, Inference, Type, Misplaced, Capabilities)
}
_PLAIN = {str, bool, int, float, type(None)}
_SEQUENCES, _MAPPINGS = (tuple, list), (dict, Mapping)
_LENGTH = struct.Struct("<I")
_LONGEST_HEADER = 1 << 24
_to_json = json.JSONEncoder(check_circular=False).encode


class ProtocolError(Exception):
    """What was read is not a message of this version."""


def send(stream: IO[bytes], message: Message) -> None:
    """Write one message, and flush."""
    stream.write(encoded(message))
    stream.flush()


def encoded(message: Message) -> bytes:
    blobs: list[bytes] = []
    header = {"version": VERSION, "body": _pack(message, blobs), "sizes": [len(blob) for blob in blobs]}
    text = _to_json(header).encode()
    return b"".join([_LENGTH.pack(len(text)), text, *blobs])


def receive(stream: IO[bytes]) -> Message:
    """Read one message. Raises EOFError if the stream ends first."""
    (length,) = _LENGTH.unpack(_read(stream, _LENGTH.size))
    if length > _LONGEST_HEADER:
        raise ProtocolError("the stream holds something other than messages")
    try:
        header = json.loads(_read(stream, length).decode())
        if header["version"] != VERSION:
            raise ProtocolError(f"got a message of version {header['version']}, want version {VERSION}")
        message = _unpack(header["body"], [_read(stream, size) for size in header["sizes"]])
        if not isinstance(message, Message):
            raise TypeError(f"it holds a {type(message).__name__}")
    except (ValueError, LookupError, TypeError) as error:
        raise ProtocolError(f"a damaged message: {error}") from error
    return message


def _read(stream: IO[bytes], size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise EOFError
    return data


def _pack(value: Any, blobs: list[bytes]) -> Any:
    if type(value) in _PLAIN:
        return value
    if isinstance(value, Tensor):
        values = np.asarray(value.values)
        if values.dtype.str[0] == ">":
            values = values.astype(values.dtype.newbyteorder("<"))
        blobs.append(values.tobytes())
        return {
            "$blob": len(blobs) - 1,
            "storage": values.dtype.str,
            "shape": values.shape,
            "dtype": value.dtype,
            "layout": value.layout,
        }
    if isinstance(value, _SEQUENCES):
        return [_pack(item, blobs) for item in value]
    if type(value).__name__ in _RECORDS:
        return {"$record": type(value).__name__, **_pack(vars(value), blobs)}
    if isinstance(value, _MAPPINGS):
        return {key: item if type(item) in _PLAIN else _pack(item, blobs) for key, item in value.items()}
    return value.item() if isinstance(value, np.generic) else value


def _unpack(value: Any, blobs: Sequence[bytes]) -> Any:
    if type(value) is list:
        return tuple([item if type(item) in _PLAIN else _unpack(item, blobs) for item in value])
    if type(value) is not dict:
        return value
    if "$blob" in value:
        values = np.frombuffer(blobs[value["$blob"]], value["storage"]).reshape(value["shape"]).copy()
        return Tensor(values, value["dtype"], value["layout"])
    entries = {key: item if type(item) in _PLAIN else _unpack(item, blobs) for key, item in value.items()}
    return _RECORDS[entries.pop("$record")](**entries) if "$record" in entries else entries
