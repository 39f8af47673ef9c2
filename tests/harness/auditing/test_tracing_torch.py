"""What `audit` does about autograd's memory and torch's function transforms."""

import pytest

import layerdiff

torch = pytest.importorskip("torch")
nn = torch.nn


def audit(model, inputs):
    return layerdiff.audit(model, inputs, dtypes="bfloat16", progress=False)


def test_no_layers_values_stay_in_memory_for_the_backward_pass():
    torch.manual_seed(0)
    layers, alive = nn.ModuleList(nn.Linear(64, 64) for _ in range(4)), []

    def model(x):
        made = []
        for layer in layers:
            x = torch.tanh(layer(x))
            made.append(torch.multiprocessing.reductions.StorageWeakRef(x.untyped_storage()))
        alive.append([not one.expired() for one in made])
        return x

    result = audit(model, torch.randn(1024, 64))
    assert alive[0] == alive[1] == [False, False, False, True]
    assert result
    assert set(result.layers.query("op == 'linear' and stage == 'gradient'").status) == {"agreed"}


@pytest.mark.parametrize("rows", [2, 2**14])
def test_a_write_that_spoils_a_gradient_still_raises(rows):
    layer = nn.Linear(4, 4)
    with pytest.raises(RuntimeError, match="modified in place"):
        audit(lambda x: layer(x).sigmoid().mul_(2), torch.ones(rows, 4))


@pytest.mark.parametrize("inner", [lambda f: f, lambda f: torch.func.grad(lambda v: f(v).sum())])
def test_what_runs_under_vmap_is_listed_as_not_judged(inner):
    torch.manual_seed(0)
    outer, mapped, weight = nn.Linear(4, 4), nn.Linear(4, 4), torch.randn(4, 4, requires_grad=True)
    result = audit(lambda x: outer(torch.vmap(inner(lambda v: mapped(v @ weight).tanh()))(outer(x))), torch.randn(3, 4))
    rows = result.layers.query("stage == 'forward'")
    assert list(rows.status) == ["agreed", "not judged", "agreed"]
    assert "such as vmap" in str(result)
