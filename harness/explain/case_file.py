"""How a witness is replayed: from its id, or if it holds much of a user's own data, from a file of plain arrays."""

from __future__ import annotations

import hashlib
import io
import os
import tempfile
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import platformdirs

from layerdiff.adapters.worker import cache_folder
from layerdiff.cases.model import ids
from layerdiff.cases.model.case import Case, TensorSpec
from layerdiff.cases.model.recipes import Recipe, StoredData, stored_data
from layerdiff.errors import UsageError
from layerdiff.reports.store.atomic_write import write_atomically

SUFFIX = ".npz"
LONGEST_ID = 1_500  # characters
_SPELT_OUT = 20_000  # stored values, beyond which no id is so short
_OUTLINE = "case"  # the array that holds the id of the case without its data
_ABSENT = Recipe("pick", (0,))


def case_name(case: Case) -> str:
    """Its id, or the path of a file that this writes."""
    stored = sum(spec.size for spec in case.specs if isinstance(spec.recipe, StoredData))
    if stored <= _SPELT_OUT and (len(name := ids.encode(case)) <= LONGEST_ID or not stored):
        return name
    arrays = {f"tensor_{n}": spec.values() for n, spec in enumerate(case.specs) if isinstance(spec.recipe, StoredData)}
    outline = ids.encode(case.map(lambda x: replace(x, recipe=_ABSENT) if isinstance(x.recipe, StoredData) else x))
    digest = hashlib.sha256(outline.encode())
    for values in arrays.values():
        digest.update(np.ascontiguousarray(values).data)
    path = _folder() / f"{case.op}-{digest.hexdigest()[:12]}{SUFFIX}"
    content = io.BytesIO()
    np.savez(content, **arrays, **{_OUTLINE: np.frombuffer(outline.encode(), np.uint8)})  # type: ignore[arg-type]
    write_atomically(path, content.getvalue())
    return path.as_posix()


def is_file(name: str) -> bool:
    return name.strip().endswith(SUFFIX)


def outline_in(path: str) -> str:
    """The id of the file's case, with zeros in place of its data."""
    with np.load(path, allow_pickle=False) as arrays:
        return bytes(arrays[_OUTLINE]).decode()


def read_case(path: str, most: int) -> Case:
    """`most` is the limit on its elements."""
    try:
        case = ids.decode(outline_in(path), most)
        with np.load(path, allow_pickle=False) as arrays:
            names = iter(f"tensor_{n}" for n in range(len(case.specs)))

            def filled(spec: TensorSpec) -> TensorSpec:
                if (name := next(names)) not in arrays:
                    return spec
                if (values := arrays[name]).shape != spec.shape or values.dtype.kind not in "fiub":
                    raise ValueError(f"{name} is not an array of numbers of shape {spec.shape}")
                return replace(spec, recipe=stored_data(values))

            return case.map(filled)
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise UsageError(f"{path} is not the file of a case: {error}") from None


def _folder() -> Path:
    """Only its owner may read it, since the tensors may be private."""
    chosen = os.environ.get(cache_folder.VARIABLE) or platformdirs.user_cache_dir("layerdiff")
    folder = Path(tempfile.mkdtemp(prefix="layerdiff-")) if chosen == "off" else Path(chosen, "cases")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
