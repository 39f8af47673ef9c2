"""One wrong result must not hide another of the same call, and one cause must stay one defect."""

import pytest

import layerdiff
from layerdiff.reports.analysis.defects import defects

torch = pytest.importorskip("torch")


def scaled(x, factor):
    """x, with its gradient scaled."""
    return x.detach() + factor * (x - x.detach())


def rms_norm(of_x, of_weight):
    def kernel(x, weight):
        wide, gain = x.double(), scaled(weight.double(), of_weight(x))
        return (torch.nn.functional.rms_norm(scaled(wide, of_x(x)), weight.shape, eps=1e-6) * gain).to(x.dtype)

    return kernel


def witnesses(kernel):
    skip = ("inference", "jvp", "second_order", "autocast")
    result = layerdiff.check(kernel, "rms_norm", framework="torch", dtypes="float32", cases=40, skip=skip)
    return [witness for finding in result.findings if finding.severity == "major" for witness in finding.causes]


def test_a_parameters_gradient_is_found_behind_the_inputs():
    found = witnesses(rms_norm(lambda x: 2, lambda x: 1.01 if x.shape[-1] % 4 == 1 else 1))
    assert sorted(witness.result for witness in found) == ["dweight", "dx"]


def test_results_that_are_wrong_together_share_a_witness():
    (witness,) = witnesses(rms_norm(lambda x: 2, lambda x: 2))
    other = {"dx": "dweight", "dweight": "dx"}[witness.result]
    assert witness.message.endswith(f"wrong too: {other}")


def test_a_run_tells_two_causes_apart_and_keeps_one_whole(planted):
    def found(of_bias):
        def linear(x, weight, bias=None):
            return torch.nn.functional.linear(scaled(x, 2), scaled(weight, 2), None if bias is None else of_bias(bias))

        run = planted("torch", "eager", linear=linear)
        result = run("linear", "float32", 24, glance=True, integers=False, skipped=("jvp",))
        return [defect for defect in defects(result.findings) if defect.severity == "major"]

    def in_half(bias):
        return bias.detach() + (bias - bias.detach()).half().to(bias.dtype) if bias.dtype == torch.float32 else bias

    assert len(found(lambda bias: scaled(bias, 2))) == 1
    results = [{member.witness.result for member in defect.members} for defect in found(in_half)]
    assert len(results) == 2
    assert {"dbias"} in results
