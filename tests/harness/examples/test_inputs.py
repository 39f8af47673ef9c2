from types import SimpleNamespace

import numpy as np
import pytest

import layerdiff

torch = pytest.importorskip("torch")
F = torch.nn.functional


@pytest.fixture(autouse=True)
def _seeded(tmp_path, monkeypatch):
    monkeypatch.setenv("LAYERDIFF_CACHE", str(tmp_path))
    torch.manual_seed(0)


def calls_of(reference, inputs, **more):
    calls = []

    def kernel(*arguments):
        calls.append([x.detach() if torch.is_tensor(x) else x for x in arguments])
        return reference(*arguments)

    layerdiff.check(kernel, against=reference, inputs=inputs, cases=40, skip="inference", **more)
    # Under vmap a function gets tensors that cannot be read.
    wrapped = torch._C._functorch.is_functorch_wrapped_tensor
    return [call for call in calls if not any(torch.is_tensor(x) and wrapped(x) for x in call)]


def test_the_inputs_come_first_as_they_are():
    q = torch.randn(2, 5, 3, 12)[..., :4].transpose(1, 2)
    (first,), *_ = calls_of(torch.tanh, (q,))
    assert torch.equal(first, q)
    assert np.argsort(first.stride()).tolist() == np.argsort(q.stride()).tolist()
    assert not first.transpose(1, 2).is_contiguous()


def test_equal_axes_stay_equal_and_the_reference_says_which_may_change():
    table = torch.randn(5)

    def reference(x, y, name):
        assert name == "untouched"
        return x.unflatten(1, (-1, 4)).sum(2).sum(1, keepdim=True) * y * table

    shapes = {
        (x.shape, y.shape) for x, y, _ in calls_of(reference, (torch.randn(7, 8), torch.randn(7, 5), "untouched"))
    }
    assert len({x[0] for x, _ in shapes}) > 3
    assert len({x[1] for x, _ in shapes}) > 3
    assert all(x[0] == y[0] and x[1] % 4 == 0 and y[1] == 5 for x, y in shapes)


def test_integers_masks_and_distributions_keep_to_what_they_show():
    def loss(x, labels, mask, target):
        return (F.cross_entropy(x, labels, reduction="none") * mask).sum() + (x * target).sum()

    labels, mask = torch.tensor([0, 7, -100, 2, 7, 2]), torch.tensor([1.0, 0, 1, 1, 0, 1])
    calls = calls_of(loss, (torch.randn(6, 9), labels, mask, torch.randn(6, 9).softmax(-1)))
    assert len({x.shape for x, *_ in calls}) > 5
    for x, seen, kept, target in calls:
        assert set(seen.tolist()) <= set(labels.tolist())
        assert seen.max() < x.shape[1]
        assert set(kept.tolist()) <= {0, 1}
        assert torch.allclose(target.sum(-1), torch.ones(()))


def test_a_positive_example_is_kept_positive_only_where_the_reference_needs_it():
    calls = calls_of(lambda x, var: x * var.rsqrt(), (torch.rand(4, 8), torch.rand(4, 8) + 0.1))
    assert any((x < 0).any() for x, _ in calls)
    assert not any((var < 0).any() for _, var in calls)


def test_a_fault_in_the_users_own_values_is_shrunk_by_slicing():
    x = torch.randn(300, 200)
    x[211, 77] = 7.3125

    def kernel(x):
        return torch.where(x == 7.3125, 0, x * 2)

    result = layerdiff.check(kernel, against=lambda x: x + x, inputs=(x,), cases=4, gradients=False)
    assert "x = float32[1, 1] [[7.3125]]" in str(result)
    assert not layerdiff.check(kernel, against=lambda x: x + x, inputs=(x,), case=result.findings[0].case)


def test_a_failure_that_no_slice_shows_replays_from_a_file_of_arrays(tmp_path):
    x = torch.randn(2200, 2100)

    def kernel(x):
        y = x * 2
        y[2190:, 2090:] *= 1.001
        return y

    def check(kernel, **more):
        return layerdiff.check(kernel, against=torch.Tensor.relu, inputs=(x,), gradients=False, cases=1, **more)

    result = check(lambda x: kernel(x).relu() / 2)
    (finding,) = result.findings
    assert result.failed == 1
    assert (finding.severity, finding.cause) == ("major", "wrong at this size")
    with np.load(finding.case, allow_pickle=False) as arrays:
        assert np.array_equal(arrays["tensor_0"], x.numpy())
    assert finding.case.startswith(str(tmp_path))
    assert not check(lambda x: kernel(x).relu() / 2, case=finding.case)
    assert check(torch.relu, case=finding.case)


@pytest.mark.parametrize("content", [b"", b"not a zip file", b"PK\x03\x04 cut short"])
def test_a_damaged_file_is_refused(tmp_path, content):
    (path := tmp_path / "case.npz").write_bytes(content)
    with pytest.raises(ValueError, match="is not the file of a case"):
        layerdiff.check(torch.relu, against=torch.relu, inputs=(torch.randn(3),), case=path)


def test_an_op_of_the_catalogue_takes_inputs_by_name_or_position():
    def kernel(hidden, weight, eps=1e-5):
        return F.rms_norm(hidden, weight.shape, weight, eps)

    x, weight = torch.randn(3, 16), torch.randn(16)
    by_name = layerdiff.check(kernel, "rms_norm", inputs={"x": x, "weight": weight}, cases=12)
    assert by_name
    assert by_name.pinned == {"eps": 1e-5}
    assert layerdiff.check(kernel, "rms_norm", inputs=(x, weight, 1e-3), cases=12).pinned == {"eps": 1e-3}
    assert not layerdiff.check(lambda x, weight: kernel(x, weight), "rms_norm", inputs=(x, weight), cases=12)
    with pytest.raises(ValueError, match="no valid inputs of rms_norm"):
        layerdiff.check(kernel, "rms_norm", inputs=(x, torch.randn(1, 1, 1)))
    with pytest.raises(TypeError, match="inputs has no weight"):
        layerdiff.check(kernel, "rms_norm", inputs=(x,))


def test_tensors_past_the_limit_are_refused_before_they_are_read():
    with pytest.raises(ValueError, match=r"the limit is 2\^31"):
        layerdiff.check(torch.relu, against=torch.relu, inputs=(torch.zeros(()).expand(2**16, 2**16),))


def plain_attention(query, key, value):
    return (query @ key.mT / query.shape[-1] ** 0.5).softmax(-1) @ value


ATTENTION = [{"against": plain_attention}, {"op": "scaled_dot_product_attention"}]


@pytest.mark.parametrize("reference", ATTENTION, ids=["against", "op"])
def test_a_case_whose_steps_are_large_is_not_probed_though_its_tensors_are_small(reference):
    lengths = []

    def kernel(query, key, value):
        lengths.append(key.shape[-2])
        return plain_attention(query, key[..., :700, :], value[..., :700, :])

    inputs = tuple(torch.randn(3, 1, 1, 768, 4))
    (finding,) = layerdiff.check(kernel, **reference, inputs=inputs, cases=1, gradients=False).findings
    assert (finding.severity, finding.cause) == ("major", "wrong at this size")
    assert sum(length > 700 for length in lengths) == 1


@pytest.mark.parametrize("reference", ATTENTION, ids=["against", "op"])
def test_steps_too_large_for_the_machine_are_refused_before_they_are_run(reference, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=2**30))
    with pytest.raises(ValueError, match="a step of the reference with 16,777,216 elements is too large"):
        layerdiff.check(plain_attention, **reference, inputs=tuple(torch.randn(3, 1, 1, 4096, 4)))


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_kernel_that_overflows_in_numpy_does_not_warn():
    def kernel(x):
        return torch.from_numpy(1 / (1 + np.exp(-x.numpy())))

    x = torch.tensor([[-200.0, 0.5], [1, 2]])
    assert layerdiff.check(kernel, against=torch.sigmoid, inputs=(x,), cases=1, gradients=False, skip="inference")
