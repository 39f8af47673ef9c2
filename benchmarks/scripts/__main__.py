"""`python -m benchmarks.scripts DIR` runs the script of each major witness of a stored run. See docs/benchmarks.md.

Both the script in the report and the one that `repro --script` writes must fail, for the finding's own reason.
"""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from layerdiff.reports.model.exhibit import key_of
from layerdiff.reports.model.finding import Finding, Witness
from layerdiff.reports.model.run import Run
from layerdiff.reports.model.text import one_line
from layerdiff.reports.store import folder
from layerdiff.repro.attempts import try_on
from layerdiff.repro.load import load_case
from layerdiff.repro.script import bug_script
from layerdiff.targets import config
from layerdiff.targets.stand_in import named_subjects, stand_in

TIMEOUT = 300
ALONE = "import sys; sys.modules['layerdiff'] = None; exec(sys.stdin.read())"


def scripts(run: Run) -> Iterator[tuple[Finding, Witness, list[str]]]:
    stored = {exhibit.key: exhibit.script for exhibit in run.exhibits}
    for record in run.targets:
        with stand_in(record, config.load(None)) as target:
            if target is None:
                sys.exit(f"no installed or configured target has the versions that {record.name} had")
            for finding in (f for f in run.findings if (f.target, f.severity) == (record.name, "major")):
                for witness in finding.causes:
                    filled, subjects = load_case(witness.case), named_subjects(target, record, finding.api, finding.op)
                    written = bug_script(filled, try_on(filled, subjects))
                    yield finding, witness, [written, *filter(None, [stored.get(key_of(finding, witness))])]


@cache
def ending(script: str) -> str:
    """The exception that ends it, or how else it ends."""
    try:
        done = subprocess.run(
            [sys.executable, "-c", ALONE], input=script, capture_output=True, text=True, timeout=TIMEOUT, check=False
        )
    except subprocess.TimeoutExpired:
        return "hang"
    if done.returncode != 1:
        return "crash" if done.returncode else "pass"
    raised = re.findall(r"^(?:\w+\.)*(\w*(?:Error|Exception)\w*)\b", done.stderr, re.MULTILINE)
    return raised[-1] if raised else "crash"


def flaw(witness: Witness, script: str) -> str:
    if f"# {one_line(witness.message.partition(': ')[0])}: " not in script:
        return "it names another element: " + next(line for line in script.splitlines() if line.startswith("# "))
    named = re.match(r"\w*(Error|Exception)\w*", str(witness.got))
    fatal = {"crash", "hang"} & {witness.measure.symptom}
    wanted = fatal.pop() if fatal else named[0] if named else "AssertionError"
    return "" if ending(script) == wanted else f"it ends in {ending(script)}, not {wanted}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, metavar="DIR")
    found = list(scripts(folder.load(parser.parse_args().run)))
    with ThreadPoolExecutor(2) as pool:
        flaws = list(pool.map(lambda one: next(filter(None, (flaw(one[1], script) for script in one[2])), ""), found))
    for (finding, witness, _), why in zip(found, flaws, strict=True):
        if why:
            print(f"{finding.target} {witness.case}\n  {one_line(witness.message, 200)}\n  {one_line(why, 200)}")
    findings = len({(finding.target, finding.id) for finding, _, _ in found})
    print(f"The scripts of {flaws.count('')} of {len(found)} witnesses fail as they should, in {findings} findings.")
    return int(any(flaws) or not found)


if __name__ == "__main__":
    sys.exit(main())
