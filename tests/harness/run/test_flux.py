"""The flux target through the command line. What needs the real Flux skips without it."""

import json
import subprocess

import pytest

from layerdiff import check
from layerdiff.cases.model import ids
from layerdiff.errors import UsageError
from layerdiff.targets import config
from layerdiff.targets.names import baselines, parse_target
from layerdiff.targets.workers import started


def configured(tmp_path, text):
    (tmp_path / "layerdiff.toml").write_text(text)
    return config.load(tmp_path / "layerdiff.toml").targets


def test_a_target_chooses_its_julia_and_project(tmp_path):
    text = "[targets.old]\nadapter = 'flux'\njulia = 'j/bin/julia'\ndevice = 'jlarrays'\n"
    record = configured(tmp_path, text + "env = { JULIA_PROJECT = 'p', JULIA_DEPOT_PATH = 'd:' }")["old"]
    assert record.julia == str(tmp_path / "j/bin/julia")
    assert record.env == {"JULIA_PROJECT": str(tmp_path / "p"), "JULIA_DEPOT_PATH": f"{tmp_path / 'd'}:"}
    twin = baselines(record)["device"]
    assert (twin.device, twin.julia, twin.env) == ("cpu", record.julia, record.env)


@pytest.mark.parametrize("text", ["[targets.flux]\npython = 'p'", "[targets.jax]\njulia = 'j'"])
def test_the_other_languages_interpreter_is_refused(tmp_path, text):
    with pytest.raises(UsageError, match="does not apply to"):
        configured(tmp_path, text)


def test_only_flux_has_jlarrays_and_it_checks_no_python_function():
    with pytest.raises(UsageError, match="jlarrays"):
        parse_target("torch:jlarrays")
    with pytest.raises(ValueError, match="runs in Julia"):
        check(abs, "relu", framework="flux")


def test_without_julia_it_says_what_to_install(tmp_path):
    problems = []
    with started([configured(tmp_path, "[targets.flux]\njulia = './none'")["flux"]], problems) as targets:
        assert not targets
    assert "Install Julia 1.6 or later" in problems[0]
    assert problems[0].endswith("setup.jl")


@pytest.fixture(scope="module")
def versions():
    problems = []
    with started([parse_target("flux")], problems) as targets:
        if not targets or "Flux" not in targets[0].record.versions:
            pytest.skip(f"needs Flux: {''.join(problems)}")
        return targets[0].record.versions


@pytest.mark.xdist_group("flux")
def test_the_founding_bugs_of_inference_are_found(versions, cli, tmp_path):
    if (versions["Flux"], versions["Zygote"]) != ("0.16.10", "0.7.12"):
        pytest.skip("seen with Flux 0.16.10 and Zygote 0.7.12")
    cli(
        "run",
        "--target=flux",
        "--op=huber_loss",
        "--op=mse_loss",
        "--op=lstm",
        "--dtype=f32",
        "--cases=40",
        "--out=run",
    )
    findings = json.loads((tmp_path / "run/findings.json").read_text())["findings"]
    uninferred = {
        (f["op"], f["stage"]) for f in findings if (f["cause"], f["severity"]) == ("cannot be inferred", "major")
    }
    assert uninferred == {("huber_loss", "gradient"), ("lstm", "forward")}


@pytest.mark.xdist_group("flux")
def test_a_script_shows_maxpools_gradient_at_the_wrong_element(versions, cli, make_case):
    if versions["NNlib"] != "0.9.36":
        pytest.skip("seen with NNlib 0.9.36")
    case = make_case("max_pool1d", options={"kernel_size": 2}, x=[[[1, 1.0001]]])
    script = cli("repro", ids.encode(case), "--target", "flux", "--script").stdout
    shown = subprocess.run(["julia", "--startup-file=no", "-e", script], capture_output=True, text=True)
    assert shown.stdout in ("got 1.0, want 0.0\n", "got 0.0, want 1.0\n"), script + shown.stderr
    assert "AssertionError" in shown.stderr
