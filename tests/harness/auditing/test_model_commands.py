"""`layerdiff audit` and `layerdiff compare`."""

import sys

import pytest

from layerdiff.cli import main

pytest.importorskip("torch")

MODELS = """
import torch
torch.manual_seed(0)
def sound():
    return torch.nn.Linear(4, 4), torch.randn(2, 4)
def overflowing():
    return {"model": torch.nn.Linear(4, 4), "inputs": torch.full((2, 4), 1e6), "dtypes": ["float16"]}
def raising():
    return torch.nn.Linear(4, 4), torch.randn(2, 5)
def ported():
    return torch.nn.LayerNorm(4), torch.nn.LayerNorm(4, eps=0.1), torch.randn(2, 4)
"""


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    (tmp_path / "own_models.py").write_text(MODELS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setenv("HYPOTHESIS_STORAGE_DIRECTORY", str(tmp_path))
    monkeypatch.setattr("layerdiff.run.interrupts.heed", lambda: None)

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["layerdiff", *words, "--out", "out"])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, "".join(capsys.readouterr()), (tmp_path / "out" / "report.html").exists()

    yield run
    sys.modules.pop("own_models", None)


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        ("audit own_models:sound --dtype bf16", 0, "Linear in bfloat16: no findings"),
        ("audit own_models.py:overflowing --forward-only", 1, "holds NaN or inf in float16"),
        ("compare own_models:ported", 1, "eps"),
        ("audit own_models:raising", 3, "cannot be multiplied"),
        ("audit own_models", 2, "is not MODULE:FUNCTION"),
        ("audit own_model:sound", 2, "there is no module own_model"),
        ("audit missing.py:sound", 2, "there is no file missing.py"),
        ("audit own_models:suond", 2, "did you mean 'sound'"),
        ("audit own_models:ported", 2, "must return (model, inputs)"),
    ],
)
def test_the_exit_code_and_the_words(command, tmp_path, words, code, said):
    status, text, has_report = command(*words.split())
    assert (status, has_report, (tmp_path / "out").exists()) == (code, code < 2, code < 2)
    assert said in text
