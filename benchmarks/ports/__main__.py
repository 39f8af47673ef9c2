"""The benchmark of ported models. Run it from the benchmarks folder: python -m ports --help."""

import argparse
import itertools
import sys

from ports.fault import DTYPES, FRAMEWORKS, LISTS, NETS, load


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m ports",
        description="compare runs layerdiff.compare, and exits with 1 if it raises or a sound port fails. "
        "verify tests the ports and faults themselves, in float32. tolerance tries fixed tolerances on paired layers.",
    )
    parser.add_argument("command", nargs="?", choices=["compare", "verify", "tolerance"], default="compare")
    parser.add_argument("--only", default="", metavar="SUBSTRING", help="of net/framework/name, or net/framework/sound")
    lists = parser.add_mutually_exclusive_group()
    lists.add_argument("--development", action="store_true", help="the faults that may be tuned on")
    lists.add_argument("--held-out", action="store_true", help="the other faults")
    parser.add_argument("--sound", action="store_true", help="the sound ports; with none of these three, everything")
    parser.add_argument("--dtype", choices=DTYPES, help="default: both, but compare's faults in float32 only")
    args = parser.parse_args()
    if args.command == "verify" and args.dtype == "bfloat16":
        parser.error("verify runs in float32")

    chosen = [name for name in LISTS if getattr(args, name)]
    everything = not (chosen or args.sound)
    faults = [fault for fault in load(*(LISTS if everything else chosen)) if args.only in fault.title]
    ports = itertools.product(NETS, FRAMEWORKS) if everything or args.sound else []
    ports = [(net, framework) for net, framework in ports if args.only in f"{net}/{framework}/sound"]
    if not (faults or ports):
        parser.error("--only selects nothing")
    dtypes = [args.dtype] if args.dtype else DTYPES

    # Imported late, since the frameworks take seconds and only compare may depend on layerdiff.
    if args.command == "verify":
        from ports import verify

        sys.exit(not verify.verify(ports, faults))
    elif args.command == "tolerance":
        from ports import tolerance

        tolerance.measure(ports, faults, dtypes)
    else:
        from ports import trials

        sys.exit(not trials.measure(ports, dtypes, faults, dtypes[0]))


if __name__ == "__main__":
    main()
