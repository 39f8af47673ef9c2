import os

import numpy as np
import pytest

from layerdiff.adapters.call import Call, Tensor
from layerdiff.adapters.client.worker import Worker
from layerdiff.adapters.worker import cache


def stored(root, name, size, age):
    (root / name).mkdir(parents=True)
    (root / name / "program").write_bytes(bytes(size))
    (root / f"{name}.lock").touch()
    os.utime(root / f"{name}.lock", (age, age))


def test_the_longest_unused_go_first_but_never_one_in_use(tmp_path):
    for age, name in enumerate(["jaxlib-0.1", "jaxlib-0.2", "jaxlib-0.3"]):
        stored(tmp_path, name, 100, age)
    cache.claim(tmp_path, "jaxlib-0.1", limit=300)
    os.utime(tmp_path / "jaxlib-0.1.lock", (0, 0))
    cache.claim(tmp_path, "jaxlib-0.4", limit=250)
    assert (tmp_path / "jaxlib-0.2").exists()  # the files are not walked again so soon
    os.utime(tmp_path / "trimmed", (0, 0))
    cache.claim(tmp_path, "jaxlib-0.4", limit=250)
    assert sorted(path.name[-1] for path in tmp_path.iterdir() if path.is_dir()) == ["1", "3", "4"]


@pytest.mark.parametrize("given", ["off", "/dev/null/cache"])
def test_without_a_usable_folder_there_is_no_cache(monkeypatch, given):
    monkeypatch.setattr(os, "environ", {cache.VARIABLE: given})
    cache.keep_compilations("jax", "compiled")
    assert list(os.environ) == [cache.VARIABLE]


def test_other_switches_get_another_folder(monkeypatch, tmp_path):
    folders = []
    for switches in ({}, {"UNRELATED": "1"}, {"XLA_FLAGS": "--xla_cpu_enable_fast_math=true"}):
        monkeypatch.setattr(os, "environ", {cache.VARIABLE: str(tmp_path), **switches})
        cache.keep_compilations("jax", "compiled")
        folders.append(os.environ["JAX_COMPILATION_CACHE_DIR"])
    assert folders[0] == folders[1] != folders[2]


def test_a_damaged_program_is_compiled_again(tmp_path):
    call = Call("relu", "jax.nn.relu", {"x": Tensor(np.array([-1, 2], np.float32), "float32")}, {})
    for _ in range(2):
        with Worker("jax", "compiled", env={cache.VARIABLE: str(tmp_path)}) as worker:
            assert worker.observe(call).outputs[0].values.tolist() == [0, 2]
        programs = list(tmp_path.glob("*/jaxlib-*/*"))
        assert programs
        for program in programs:
            program.write_bytes(program.read_bytes()[:50])
