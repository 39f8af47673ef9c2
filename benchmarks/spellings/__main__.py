"""Hold the sample calls of torch's own suite to the reference, in float64. Run it in this folder, with expecttest."""

import argparse
import warnings
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import op_db

from layerdiff.adapters.discovery.registry import routes

from .holding import SampleFate, hold

# The suite's names for functions that are bound under another.
OTHER_NAMES = {
    *("softmax", "log_softmax", "sigmoid", "tanh", "mm", "__rmatmul__", "constant_pad_nd", "grid_sampler_2d"),
    *("nn.functional.upsample_nearest", "nn.functional.upsample_bilinear"),
}
NO_SUCH_OP = ("prod",)  # variants
ACCEPTED = ("agreed", "failed", "inconclusive", "unsupported")


def bound() -> list[Any]:
    names = {api.removeprefix("torch.") for apis in routes("torch").values() for api in apis} | OTHER_NAMES
    return [info for info in op_db if info.name in names and info.variant_test_name not in NO_SUCH_OP]


def samples(info: Any) -> Iterator[tuple[Any, SampleFate]]:
    dtype = torch.float64 if info.supports_dtype(torch.float64, "cpu") else torch.int64
    if not info.supports_dtype(dtype, "cpu"):
        return
    for sample in info.sample_inputs("cpu", dtype, requires_grad=info.supports_autograd and dtype.is_floating_point):
        yield sample, hold(partial(info.op, sample.input, *sample.args, **sample.kwargs))


def row(name: str, fates: Counter[str]) -> str:
    """Calls that draw random numbers are counted apart."""
    count, accepted = fates.total() - fates["random"], sum(fates[fate] for fate in ACCEPTED)
    figures = (count, count - fates["unrecognised"], accepted, fates["agreed"], fates["random"])
    return f"{name:56}" + "".join(f"{figure:11}" for figure in figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only functions whose names hold one of these")
    parser.add_argument("--show", action="store_true", help="print each sample that does not agree")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    total, reasons = Counter[str](), Counter[tuple[str, str, str]]()
    print(" " * 56 + "".join(f"{head:>11}" for head in ("samples", "recognised", "accepted", "agreed", "random")))
    for info in bound():
        if arguments.names and not any(part in info.full_name for part in arguments.names):
            continue
        fates = Counter[str]()
        for sample, held in samples(info):
            fates[held.fate] += 1
            if held.fate not in ("agreed", "random"):
                reasons[held.fate, info.full_name, held.reason] += 1
                if arguments.show:
                    print(f"  {held.fate}: {held.reason}: {sample.summary()}")
        print(row(info.full_name, fates), flush=True)
        total += fates
    print(row("all", total), end="\n\n")
    for (fate, name, reason), count in sorted(reasons.items()):
        print(f"{count:5}  {fate:13} {name}  {reason}")


if __name__ == "__main__":
    main()
