"""Bring docs/defects.md and the links in known-findings.toml up to date. Run it in the benchmarks folder."""

import tomlkit

from layerdiff.explain.messages import inputs_text
from layerdiff.known import known_file
from layerdiff.known.entry import KnownEntry
from layerdiff.reports.store.atomic_write import write_atomically
from layerdiff.repro.load import load_case
from layerdiff.targets.names import parse_target
from upstream.catalogue import ROOT, Defect, load
from upstream.page import PAGE, page

KNOWN = ROOT / "known-findings.toml"


def shows(entry: KnownEntry, defect: Defect) -> bool:
    sought = defect.sought
    if sought is None or (entry.op, entry.dtype) != (sought.op, sought.dtype):
        return False
    applied = entry.on(parse_target(sought.target), sought.api)
    if applied is None or applied.fault.stage != sought.stage:
        return False
    return sought.matches(entry.reason, inputs_text(load_case(entry.case)))


def main() -> None:
    PAGE.write_text(page(load()), "utf-8")
    document = tomlkit.parse(KNOWN.read_text("utf-8"))
    for entry, table in zip(known_file.read(KNOWN).entries, document[known_file.ENTRIES], strict=True):
        if not entry.link and (defect := next((defect for defect in load() if shows(entry, defect)), None)):
            table["link"] = defect.address
    write_atomically(KNOWN, tomlkit.dumps(document).encode())


if __name__ == "__main__":
    main()
