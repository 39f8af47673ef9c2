"""Case ids. An id holds the whole case: `ld1-<op>-<base64url(deflate(JSON) + checksum)>`.

The ops of a chain are joined by dots, which unlike `>` a shell leaves alone.
"""

from __future__ import annotations

import base64
import json
import math
import re
import zlib
from dataclasses import astuple, fields
from typing import Any

from .case import CONTIGUOUS, FIRST, JVP, LAYOUTS, PLACEMENTS, REORDERED, SECOND_ORDER, Case, TensorSpec
from .dtypes import ANY_DTYPE, FLOATS, PRECISIONS
from .recipes import KINDS, Recipe, StoredData
from .ways import FORMS, LAYOUTS_OF_OUT, MAPS, WAYS, Way

VERSION = 1
MAX_ELEMENTS = 2**26  # a damaged or hostile id must not exhaust memory
_MAX_TEXT = 2**22
MAX_STORED = _MAX_TEXT // 32  # values, of which none takes more characters than that
# Primes the compressor. Part of version 1: changing it would void every id.
_WORDS = (
    b'"running_mean""running_var""weight_ih""weight_hh""attn_mask""query""key""value""target""kernel_size":'
    b'"stride":"padding":"dilation":"reduction":"none""training":true,"eps":"dim":"channels_last""transposed"'
    b'"broadcast""sliced""binades""integers""uniform""pick"-Infinity,NaN,null,"int64","bool","bias",["weight",'
    b'"bfloat16","float16","float64",["normal",[0,1],"float32",["literal",[1.0]]],{"t":[["x",[1],"d":["x"],"c":[[[1,1],'
)
_PATTERN = re.compile(r"(?i:ld)(\d{1,4})-([\w.]+)-([\w-]+)", re.ASCII)
_COMPUTE_DTYPES = ("", *(name for name in FLOATS if PRECISIONS[name].narrow))
_RECIPE_DEFAULTS = tuple(field.default for field in fields(Recipe))


class CaseIdError(ValueError):
    """The text is not a whole, valid case id."""


def encode(case: Case) -> str:
    """Raises CaseIdError if the case has more stored data than an id can hold."""
    if (stored := sum(spec.size for spec in case.specs if isinstance(spec.recipe, StoredData))) > MAX_STORED:
        raise CaseIdError(f"an id holds at most {MAX_STORED:,} stored values, and this case has {stored:,}")
    content: dict[str, Any] = {
        "t": [[name, *_spec_to_list(spec)] for name, spec in case.tensors.items()],
        "d": case.differentiate,
        "c": [spec and _spec_to_list(spec) for spec in case.cotangents],
    }
    rarer = {
        "o": dict(case.options),
        "h": case.derivative,
        "v": [[name, *_spec_to_list(spec)] for name, spec in case.tangents.items()],
        "p": case.placement != FIRST and case.placement,
        "m": case.compute,
        "w": case.way,
    }
    content |= {key: value for key, value in rarer.items() if value}
    op = case.op.replace(">", ".")
    packer = zlib.compressobj(9, wbits=-15, zdict=_WORDS)
    packed = packer.compress(json.dumps(content, separators=(",", ":")).encode()) + packer.flush()
    body = base64.urlsafe_b64encode(packed + _checksum(op, packed)).decode().rstrip("=")
    return f"ld{VERSION}-{op}-{body}"


def decode(case_id: str, most: int = MAX_ELEMENTS) -> Case:
    """`most` is the limit on its elements."""
    match = _PATTERN.fullmatch("".join(case_id.split()))  # a pasted id may have been wrapped
    if not match:
        raise CaseIdError(f"{case_id[:60]!r} is not a case id: those look like ld{VERSION}-relu-…")
    version, op, body = match.groups()
    if int(version) != VERSION:
        raise CaseIdError(f"this case id has format {version}, and this layerdiff reads format {VERSION}: upgrade it")
    try:
        raw = base64.urlsafe_b64decode(body + "=" * (-len(body) % 4))
    except ValueError:
        raw = b""
    packed = raw[:-4]
    if raw[-4:] != _checksum(op, packed) or base64.urlsafe_b64encode(raw).decode().rstrip("=") != body:
        raise CaseIdError("the case id is damaged (its checksum is wrong): was all of it copied?")
    try:
        content = json.loads(zlib.decompressobj(-15, zdict=_WORDS).decompress(packed, _MAX_TEXT))
        if unknown := content.keys() - set("tdcohvpmw"):
            raise ValueError(f"unknown parts {sorted(unknown)}; a later layerdiff may read them")
        case = Case(
            op.replace(".", ">"),
            {str(name): _spec_from_list(*rest) for name, *rest in content["t"]},
            {name: frozen(value) for name, value in content.get("o", {}).items()},
            tuple(content["d"]),
            tuple(None if spec is None else _spec_from_list(*spec) for spec in content["c"]),
            content.get("h", ""),
            {str(name): _spec_from_list(*rest) for name, *rest in content.get("v", ())},
            content.get("p", FIRST),
            content.get("m", ""),
            content.get("w", ""),
        )
        known = case.derivative in ("", JVP, *SECOND_ORDER) and case.compute in _COMPUTE_DTYPES
        if not known or case.placement not in PLACEMENTS or not _is_known(case.way):
            raise ValueError("its kind of call, placement or compute dtype is unknown; a later layerdiff may read it")
        if not case.tensors or not set(case.differentiate) <= set(case.tensors):
            raise ValueError("its tensors are missing")
        for spec in case.specs:
            if math.prod(max(extent, 1) for extent in spec.shape) > most:
                raise ValueError(f"the shape {spec.shape} is too large: a case may hold {most:,} elements")
        if case.size > most:
            raise ValueError(f"its tensors are too large: a case may hold {most:,} elements")
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError, zlib.error) as error:
        raise CaseIdError(f"the case id does not hold a valid case: {error}") from None
    return case


def frozen(value: Any) -> Any:
    """An option's value with its lists as tuples."""
    return tuple(map(frozen, value)) if isinstance(value, list | tuple) else value


def _is_known(text: object) -> bool:
    way = Way.of(str(text))
    allowed = {"axis", "slices"} if way.kind in MAPS else {"layout"} if way.kind in FORMS else set()
    sound = way.details.keys() <= allowed and way.layout in (CONTIGUOUS, *LAYOUTS_OF_OUT)
    return way.kind in ("", *WAYS) and sound and 0 < way.slices <= MAX_ELEMENTS and text == str(way)


def _checksum(op: str, packed: bytes) -> bytes:
    return zlib.crc32(op.encode() + packed).to_bytes(4, "big")


def _spec_to_list(spec: TensorSpec) -> list[Any]:
    recipe = list(astuple(spec.recipe.spelt_out()))
    while len(recipe) > 2 and recipe[-1] == _RECIPE_DEFAULTS[len(recipe) - 1]:
        recipe.pop()
    return [spec.shape, spec.dtype, recipe, *([] if spec.layout == CONTIGUOUS else [spec.layout])]


def _spec_from_list(shape: list[int], dtype: str, parts: list[Any], layout: str = CONTIGUOUS) -> TensorSpec:
    spec = TensorSpec(tuple(shape), dtype, Recipe(*frozen(parts)), layout)
    recipe = spec.recipe
    if not all(type(n) is int and n >= 0 for n in (*shape, recipe.seed)) or len(shape) > 16:
        raise ValueError(f"bad shape or seed in {spec}")
    plain, _, order = str(layout).partition(REORDERED)
    laid_out = len(shape) >= LAYOUTS.get(plain, math.inf)
    laid_out &= not order or sorted(map(int, order.split(","))) == list(range(len(shape)))
    if dtype not in ANY_DTYPE or recipe.kind not in KINDS or not laid_out:
        raise ValueError(f"unknown dtype, recipe or layout in {dtype!r}, {recipe.kind!r}, {layout!r}")
    count = spec.size if recipe.kind == "literal" else KINDS[recipe.kind] or max(len(recipe.arguments), 1)
    numbers = all(
        type(n) is float or (type(n) is int and abs(n) < 2**63)
        for n in (*recipe.arguments, *recipe.sprinkle, recipe.share, recipe.padding)
    )
    axes = all(axis is None or type(axis) is int for axis in (recipe.flat, recipe.line, recipe.total))
    axes &= type(recipe.period) is int and recipe.period >= 0
    if len(recipe.arguments) != count or not numbers or not axes or not abs(recipe.padding) <= 1:
        raise ValueError(f"bad arguments for the recipe {recipe.kind!r}")
    return spec
