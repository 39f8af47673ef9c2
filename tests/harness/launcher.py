"""Runs `python -m layerdiff` in forks of one process that has done the imports, which are most of a short command.

Each line of stdin asks for one command, and is answered with its exit code.
"""

import gc
import importlib
import itertools
import json
import os
import runpy
import sys

from layerdiff.adapters.discovery import registry
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.generate.signature import Request
from layerdiff.cases.generate.strategies import stream


def warm_up():
    for name in ("cli", "run.launch", "reports.render.tables", "reports.html.page", "repro.script"):
        importlib.import_module(f"layerdiff.{name}")
    for adapter in registry.ADAPTERS:
        registry.routes(adapter)
    list(itertools.islice(stream(Request(OPS["conv2d"], "float32"), 0), 24))  # Hypothesis reads our source once
    gc.freeze()


def become(arguments, cwd, env, stdout, stderr):
    for number, (path, flags) in enumerate([(os.devnull, os.O_RDONLY), (stdout, os.O_WRONLY), (stderr, os.O_WRONLY)]):
        os.dup2(os.open(path, flags), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv[1:] = arguments
    sys.path[:0] = [cwd, *filter(None, env.get("PYTHONPATH", "").split(os.pathsep))]
    for name, adapter in registry._plugins().items():
        registry.ADAPTERS.setdefault(name, adapter)
    runpy.run_module("layerdiff", run_name="__main__", alter_sys=True)
    sys.exit()


if __name__ == "__main__":
    warm_up()
    for line in sys.stdin:
        if not (child := os.fork()):
            become(**json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
