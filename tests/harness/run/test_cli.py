"""The command line, in new processes."""

import json
import os
import signal
import subprocess
import time
from importlib.metadata import version

import psutil
import pytest

from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.model import ids

FILES = {
    "findings.json",
    "defects.csv",
    "dtype.csv",
    "value.csv",
    "stability.csv",
    "errors.csv",
    "report.html",
    "junit.xml",
    "summary.md",
}
SMALL = ("run", "--target", "torch", "--dtype", "fp64", "--cases", 20)

pytest.importorskip("torch")


def stored(folder):
    return json.loads((folder / "findings.json").read_text())


def holds_in(**versions):
    """Marks a test of a live upstream defect."""
    same = all(version(name).partition("+")[0] == known for name, known in versions.items())
    return pytest.mark.skipif(not same, reason=f"the defect is known in {versions}")


@holds_in(torch="2.13.0")
def test_from_a_run_to_its_repro_and_report(cli, tmp_path):
    done = cli(*SMALL, "--op", "Hard_Sigmoid", "--op", "RELU", "--out", "run", "--fail-on", "major")
    assert done.returncode == 1
    assert all(f"{kind} mismatches" in done.stdout for kind in ("Dtype", "Value", "Stability"))
    assert {path.name for path in tmp_path.iterdir()} == {"run"}
    assert {path.name for path in (tmp_path / "run").iterdir()} == FILES
    run = stored(tmp_path / "run")
    assert (
        run["run"]["cases"]
        == sum(tally["agreed"] + tally["failed"] + tally["inconclusive"] for tally in run["run"]["tallies"])
        >= 40
    )
    (finding,) = [finding for finding in run["findings"] if finding["severity"] == "major"]
    assert (finding["op"], finding["stage"], finding["cause"]) == ("hard_sigmoid", "gradient", "float32 precision")

    again = cli("repro", finding["case"], "--target", "torch")
    assert again.returncode == 1
    assert all(text in again.stdout for text in ("x = float64", "reference", repr(finding["got"]), "<- differs"))

    (tmp_path / "run" / "report.html").unlink()
    assert cli("report", "run").returncode == 0
    assert finding["case"] in (tmp_path / "run" / "report.html").read_text()


def test_findings_depend_on_neither_jobs_nor_other_ops(cli, tmp_path):
    assert cli(*SMALL, "--op", "tanh", "--jobs", 1, "--cases", 60, "--out", "a").returncode == 0
    assert cli(*SMALL, "--op", "tanh*", "--op", "softmax", "--cases", 60, "--out", "b").returncode == 0
    alone, among = (stored(tmp_path / name)["findings"] for name in "ab")
    assert alone
    assert alone == [finding for finding in among if finding["op"] == "tanh"]


def test_a_case_that_passes_exits_with_0(cli, make_case):
    done = cli("repro", ids.encode(make_case("relu", x=[-1, 2])), "--target", "torch")
    assert (done.returncode, done.stderr) == (0, "")
    assert "agrees" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (("run", "--op", "sofmax"), "did you mean 'softmax'"),
        (("run", "--target", "jaxx"), "did you mean 'jax'"),
        (("run", "--target", "torch:eagre"), "did you mean 'eager'"),
        (("run", "--dtype", "flaot16"), "did you mean 'float16'"),
        (("run", "--cases", "0"), "--cases"),
        (("run", "--cases", "100000000000"), "at most 10,000,000"),
        (("run", "--budget", "soon"), "such as 90s"),
        (("run", "--budget", "1m", "--cases", "5"), "not both"),
        (("run", "--out", "mine"), "is not empty"),
        (("run", "--out", "mine/notes/below"), "is a file"),
        (("repro", "ld1-relu-AAAAAAAA"), "damaged"),
        (("repro", "relu"), "not a case id"),
        (("list", "opps"), "did you mean 'ops'"),
        (("report", "mine"), "has no findings.json"),
    ],
)
def test_bad_input_gets_the_cause_and_changes_nothing(cli, tmp_path, arguments, advice):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes").write_text("mine")
    done = cli(*arguments)
    assert done.returncode == 2
    assert advice in done.stderr
    assert "Traceback" not in done.stderr
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["mine", "notes"]


def test_a_framework_that_is_missing_gets_its_install_command(command, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['jax'] = None")
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run([*command, "run", "--target", "jax"], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 2
    assert "pip install jax flax optax" in done.stderr


def test_a_target_that_does_not_start_exits_with_3(cli, tmp_path):
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken" / "torch.py").write_text("raise ImportError('libtorch is missing')")
    done = cli(*SMALL, "--op", "relu", PYTHONPATH=str(tmp_path / "broken"))
    assert done.returncode == 3
    assert "libtorch is missing" in done.stdout


def test_lists(cli):
    ops = json.loads(cli("list", "ops", "--json").stdout)
    assert [row["op"] for row in ops] == list(OPS)
    keras = ["keras-tensorflow", "keras-jax", "keras-torch"]
    adapters = ["torch", "jax", "tensorflow", *keras, "mlx", "onnxruntime", "flux"]
    assert ["out", "inplace"] in [one["parameters"] for one in ops[0].pop("left_out")]
    assert ops[0] == {"op": "relu", "family": "activation", "adapters": adapters}
    assert "jax:eager" in cli("list", "targets").stdout
    table = cli("list", "ops", "--op", "*relu", "--target", "torch", "--target", "tf").stdout.splitlines()
    assert table[0].split() == ["op", "family", "torch", "tensorflow"]
    assert ["rrelu", "activation", "1", "-"] in [line.split() for line in table]


def test_conventions_are_listed(cli):
    assert "negative_slope = 0.2 (ours: 0.01)" in cli("list", "conventions").stdout
    (row,) = json.loads(cli("list", "conventions", "--json", "--op", "leaky_relu", "--target", "tf").stdout)
    assert (row["api"], row["defaults"]) == ("tf.nn.leaky_relu", {"negative_slope": {"ours": 0.01, "theirs": 0.2}})


def test_a_budget_that_runs_out_still_gives_a_report_of_what_was_left_out(cli, tmp_path):
    done = cli("run", "--target", "torch", "--op", "*relu", "--budget", "0.01s", "--out", "run")
    assert done.returncode == 3
    assert all(text in done.stdout for text in ("No target of this run has crelu", "did not start within the budget"))
    run = stored(tmp_path / "run")["run"]
    assert (run["budget"], run["targets"][0]["lacks"]) == (0.01, ["crelu"])
    assert "not offered" in (tmp_path / "run" / "report.html").read_text()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_keeps_its_results_and_leaves_no_process(command, tmp_path, number):
    pytest.importorskip("mlx")  # which starts fastest
    with psutil.Popen(
        [*command, "run", "--target", "mlx", "--op", "family:activation", "--cases", "40", "--out", "run"],
        cwd=tmp_path,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        next(line for line in process.stderr if "jobs" in line and not line.startswith("0/"))
        workers = process.children(recursive=True)
        while process.poll() is None:  # further ones arrive while it closes its workers and saves
            process.send_signal(number)
            time.sleep(0.02)
            if (tmp_path / "run" / "report.html").exists():
                break
        assert "Traceback" not in process.stderr.read()
        assert process.wait() == 130
    assert workers
    assert not any(worker.is_running() for worker in workers)
    run = stored(tmp_path / "run")["run"]
    assert run["interrupted"]
    assert run["cases"] > 0
