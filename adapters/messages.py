"""The wire format between a worker and its client.

A message is the length of its header (4 bytes, little-endian), the header (JSON), and then the bytes of its arrays
(C order, little-endian). There are no pickles, so the two ends need share neither a Python nor a NumPy version.
"""

from __future__ import annotations

import json
import struct
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import IO, Any

import numpy as np

from .call import Call, Greeting, Inference, Misplaced, Observation, Tensor, Type

VERSION = 1

Message = Call | Observation | Greeting

_RECORDS = {kind.__name__: kind for kind in (Call, Observation, Greeting, Inference, Type, Misplaced)}
_LENGTH = struct.Struct("<I")
_LONGEST_HEADER = 1 << 24


class ProtocolError(Exception):
    """What was read is not a message of this version."""


def send(stream: IO[bytes], message: Message) -> None:
    """Write one message, and flush."""
    blobs: list[bytes] = []
    header = {"version": VERSION, "body": _pack(message, blobs), "sizes": [len(blob) for blob in blobs]}
    text = json.dumps(header).encode()
    stream.write(b"".join([_LENGTH.pack(len(text)), text, *blobs]))
    stream.flush()


def receive(stream: IO[bytes]) -> Message:
    """Read one message. Raises EOFError if the stream ends first."""
    (length,) = _LENGTH.unpack(_read(stream, _LENGTH.size))
    if length > _LONGEST_HEADER:
        raise ProtocolError("the stream holds something other than messages")
    try:
        header = json.loads(_read(stream, length))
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
    if isinstance(value, Tensor):
        values = np.asarray(value.values)
        values = values.astype(values.dtype.newbyteorder("<"), copy=False)
        blobs.append(values.tobytes())
        return {
            "$blob": len(blobs) - 1,
            "storage": values.dtype.str,
            "shape": values.shape,
            "dtype": value.dtype,
            "layout": value.layout,
        }
    if is_dataclass(value):
        return {
            "$record": type(value).__name__,
            **{f.name: _pack(getattr(value, f.name), blobs) for f in fields(value)},
        }
    if isinstance(value, Mapping):
        return {key: _pack(item, blobs) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_pack(item, blobs) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _unpack(value: Any, blobs: Sequence[bytes]) -> Any:
    if isinstance(value, dict) and "$blob" in value:
        values = np.frombuffer(blobs[value["$blob"]], value["storage"]).reshape(value["shape"]).copy()
        return Tensor(values, value["dtype"], value["layout"])
    if isinstance(value, dict):
        entries = {key: _unpack(item, blobs) for key, item in value.items()}
        return _RECORDS[entries.pop("$record")](**entries) if "$record" in entries else entries
    if isinstance(value, list):
        return tuple(_unpack(item, blobs) for item in value)
    return value
