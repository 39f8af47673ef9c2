import json
import re
import sys
import venv
from pathlib import Path

import pytest

from layerdiff.cases.model import ids
from layerdiff.cli.listing import chosen_adapters, lists
from layerdiff.errors import UsageError
from layerdiff.parsing import toml_file
from layerdiff.targets import config
from layerdiff.targets.choice import select_targets
from layerdiff.targets.names import baselines
from layerdiff.targets.workers import started

OLD = """# größer
[targets.jax-old]
adapter = "jax"
python = "../old/bin/python"
env = { XLA_FLAGS = "--flag" }
"""


@pytest.fixture
def load(tmp_path):
    def write(text, name="layerdiff.toml"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return config.load(tmp_path / name)

    return write


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_is_read_and_written_back_as_it_was_saved(load, tmp_path, encoding, newline):
    saved = OLD.replace("targets.jax-old", "Targets.JAX-Old").replace('adapter = "jax"', 'Adapter = "JAX"')
    saved = saved.replace("\n", newline).encode(encoding)
    (record,) = select_targets(["jax-OLD"], load(saved))
    assert (record.name, record.adapter, record.mode) == ("jax-old", "jax", "compiled")
    assert (record.python, record.env) == (str(tmp_path.parent / "old/bin/python"), {"XLA_FLAGS": "--flag"})
    assert toml_file.read(tmp_path / "layerdiff.toml").as_saved() == saved


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[target.a]", "target is an unknown key; did you mean 'targets'?"),
        ("[targets.a]\npyton = ''", "targets.a.pyton is an unknown key; did you mean 'python'?"),
        ("[targets.a]\nadapter = 'jaxx'", "targets.a.adapter cannot be 'jaxx'; did you mean 'jax'?"),
        ("[targets.jax-old]", "targets.jax-old.adapter is missing; did you mean 'jax'?"),
        ("[targets.jax]\npython = 3.11", "targets.jax.python must be a string, not 3.11. Put it in quotes."),
        ("[targets.jax]\nenv = {A = 1}", "targets.jax.env.A must be a string"),
        ("[targets.jax]\nenv = 'A=1'", "targets.jax.env must be a table"),
        ('[targets.jax]\nenv = {A = "\\u0000"}', "targets.jax.env.A cannot be set"),
        ("[targets.mlx]\nmode = 'compiled'", "targets.mlx.mode cannot be 'compiled'"),
        ("[targets.jax]\nadapter = 'torch'", "but jax is a target of jax"),
        ("[targets.jax]\n[targets.JAX]", "targets.jax is given again as 'JAX'"),
        ("[targets.jax-0.6]\nadapter = 'jax'", "A name with dots needs quotes"),
        ("[targets.'a:b']\nadapter = 'jax'", "is not a name for a target"),
        ("[targets]\nadapter = 'jax'", "Put it under [targets.NAME]"),
        ("[targets.a]\nadapter = jax", "Put text in quotes"),
        ("format = 2\nlater = 1", "upgrade it"),
        (b"\n# gr\xf6\xdfer", "line 2: this is not UTF-8"),
    ],
)
def test_a_mistake_gets_the_file_the_key_and_the_fix(load, text, said):
    with pytest.raises(UsageError, match=f"(?s)layerdiff.toml.*{re.escape(said)}"):
        load(text)


def test_the_nearest_file_in_the_repository_counts(tmp_path, monkeypatch):
    inner = tmp_path / "repository" / "inner"
    inner.mkdir(parents=True)
    (inner.parent / ".git").mkdir()
    monkeypatch.chdir(inner)
    (tmp_path / "layerdiff.toml").write_text("[targets.jax]")
    (inner / "pyproject.toml").write_text("another tool's mistake")
    assert config.load(None).path is None
    (inner.parent / "pyproject.toml").write_text(OLD.replace("[targets", "[tool.layerdiff.targets"), "utf-8")
    assert config.load(None).targets["jax-old"].python == str(tmp_path / "old/bin/python")
    (inner.parent / "layerdiff.toml").write_text("[targets.torch]")
    assert list(config.load(None).targets) == ["torch"]


@pytest.mark.parametrize("usual", ["", "device = 'cuda'\nmode = 'eager'"])
def test_twins_keep_the_interpreter_and_can_be_named(load, usual):
    loaded = load(OLD + usual)
    (record,) = select_targets(["jax-old:compiled:cuda"], loaded)
    twins = baselines(record)
    assert {cause: (twin.device, twin.mode) for cause, twin in twins.items()} == {
        "mode": ("cuda", "eager"),
        "device": ("cpu", "compiled"),
    }
    for twin in twins.values():
        (named,) = select_targets([twin.name], loaded)
        assert (twin.python, twin.env, twin.device, twin.mode) == (record.python, record.env, named.device, named.mode)


def test_configured_targets_are_listed(load):
    loaded = load(OLD)
    rows, _ = lists(loaded)["targets"]([], chosen_adapters(["jax-old"], loaded)[0])
    assert (rows[-1]["target"], rows[-1]["installed"]) == ("jax-old", False)


def test_an_interpreter_that_is_missing_or_bare_says_so(load, tmp_path, monkeypatch):
    venv.create(tmp_path / "bare", symlinks=True)
    monkeypatch.setenv("PYTHONPATH", ":".join(sys.path))  # with which it would start
    loaded, problems = load(OLD + "[targets.bare]\nadapter = 'jax'\npython = 'bare'"), []
    with started(select_targets(["jax-old", "bare"], loaded), problems) as targets:
        assert not targets
    assert re.fullmatch("jax-old did not start: cannot run .*old/bin/python: No such file.*", problems[0])
    assert problems[1].startswith(f"bare did not start: {tmp_path}/bare/bin/python has no numpy. Install it with")


def test_another_interpreter_needs_only_its_framework(cli, tmp_path):
    site = Path(pytest.importorskip("jax").__file__).parents[1]
    venv.create(tmp_path / "alone", symlinks=True)
    (packages,) = (tmp_path / "alone").glob("lib/*/site-packages")
    for name in ("jax", "numpy", "scipy", "ml_dtypes", "opt_einsum"):
        for path in site.glob(f"{name}*"):
            (packages / path.name).symlink_to(path)
    # An older release, as far as one api and one argument go.
    (packages / "sitecustomize.py").write_text("import jax\ndel jax.nn.mish\njax.nn.elu = lambda x: x")
    (tmp_path / "layerdiff.toml").write_text("[targets.alone]\nadapter = 'jax'\npython = 'alone'")
    ops = [f"--op={op}" for op in ("relu", "prelu", "mish", "elu", "huber_loss")]
    done = cli("run", "--target", "alone", *ops, "--dtype", "f32", "--cases", 3, "--out", "run", "--fail-on", "major")
    assert done.returncode == 0, done.stdout + done.stderr
    tallies = {t["op"]: t for t in json.loads((tmp_path / "run" / "findings.json").read_text())["run"]["tallies"]}
    assert tallies["relu"]["agreed"]
    assert "flax is not installed" in tallies["prelu"]["reasons"]
    assert "optax is not installed" in tallies["huber_loss"]["reasons"]
    assert "this release has no jax.nn.mish" in tallies["mish"]["reasons"]
    assert "this release's jax.nn.elu takes no alpha" in tallies["elu"]["reasons"]


def test_a_script_for_a_bug_report_has_the_switches_and_no_secret(cli, make_case, tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "layerdiff.toml").write_text("[targets.torch]\nenv = {ATEN_CPU_CAPABILITY = 'default', TOKEN = 'hush'}")
    script = cli("repro", ids.encode(make_case("relu", x=[1.0])), "--target", "torch", "--script").stdout
    assert "ATEN_CPU_CAPABILITY" in script
    assert "hush" not in script


def test_a_library_that_cannot_be_imported_is_a_problem_and_the_rest_is_tested(cli, tmp_path):
    pytest.importorskip("jax")
    (tmp_path / "site" / "flax").mkdir(parents=True)
    (tmp_path / "site" / "flax" / "__init__.py").write_text("from jax import of_another_release")
    (tmp_path / "layerdiff.toml").write_text("[targets.odd]\nadapter = 'jax'\nenv = { PYTHONPATH = 'site' }")
    done = cli("run", "--target", "odd", "--op=relu", "--op=prelu", "--dtype=f32", "--cases=3", "--out=run")
    assert done.returncode == 3, done.stdout + done.stderr
    assert "flax is installed but cannot be imported: ImportError: cannot import name" in done.stdout
    tallies = json.loads((tmp_path / "run" / "findings.json").read_text())["run"]["tallies"]
    assert [(t["op"], bool(t["agreed"]), t["unsupported"]) for t in tallies] == [("relu", True, 0)]
