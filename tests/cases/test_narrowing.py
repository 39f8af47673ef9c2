"""A narrowed request draws only what a user's kernel supports, and all of that."""

import itertools

import pytest
from hypothesis import strategies as st

from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.declare.draw import Discard, Narrowing
from layerdiff.cases.generate.signature import Request
from layerdiff.cases.generate.strategies import stream
from layerdiff.cases.generate.themes import dress
from layerdiff.reference.definition import REQUIRED

OPTIONAL = [(name, t) for name, op in OPS.items() for t, required in op.definition.tensors.items() if not required]
WITH_OPTIONS = [name for name, op in OPS.items() if op.definition.options]


@pytest.fixture
def narrowed(drawn):
    def draw(name, count=12, **narrowing):
        signatures = drawn(Request(OPS[name], "float32", narrowing=Narrowing(**narrowing)), count)
        assert len(signatures) >= count // 2
        return [dress(signature, turn, turn) for turn, signature in enumerate(signatures)]

    return draw


def required(op):
    tensors = {name for name, needed in op.definition.tensors.items() if needed}
    tensors |= {"size"} if op.name.startswith("resize_") else set()  # or scale_factor, so it has a default
    return tensors | {name for name, default in op.definition.options.items() if default is REQUIRED}


def shapes_of(case):
    return {name: spec.shape for name, spec in case.tensors.items()}


def test_with_no_names_only_what_is_required_is_drawn(op, narrowed):
    for case in narrowed(op.name, names=()):
        assert {*case.tensors, *case.options} == required(op)


@pytest.mark.parametrize(("name", "tensor"), OPTIONAL)
def test_a_named_tensor_comes_and_goes_and_a_present_one_stays(narrowed, name, tensor):
    bare = frozenset(required(OPS[name]))
    sometimes = narrowed(name, names={tensor})
    assert {frozenset({*case.tensors, *case.options}) for case in sometimes} == {bare, bare | {tensor}}
    assert all(tensor in case.tensors for case in narrowed(name, present={tensor}))


def test_only_a_named_option_varies(narrowed):
    assert {option for case in narrowed("conv2d", names={"stride"}) for option in case.options} == {"stride"}


@pytest.mark.parametrize("name", WITH_OPTIONS)
def test_pinned_options_are_kept(narrowed, corpus, name):
    op = OPS[name]
    pinned = op.complete(max((case.options for case in corpus(name, "small")), key=len))
    for case in narrowed(name, options={option: [value] for option, value in pinned.items()}):
        assert op.complete(case.options) == pinned


def test_an_option_is_drawn_from_a_list_or_a_strategy_though_it_is_not_named(narrowed):
    listed = narrowed("rms_norm", names=(), options={"eps": [0.5, 0.25, 0.125]})
    assert {case.options["eps"] for case in listed} == {0.5, 0.25, 0.125}
    free = {case.options["eps"] for case in narrowed("rms_norm", names=(), options={"eps": st.floats(2, 3)})}
    assert len(free) > 3
    assert all(2 <= eps <= 3 for eps in free)


def test_pinned_shapes_are_kept(op, narrowed, corpus):
    model = max(corpus(op.name, "small"), key=lambda case: (len(case.tensors.keys() - op.definition.added), case.size))
    options = {option: [value] for option, value in op.complete(model.options).items()}
    for case in narrowed(op.name, count=4, shapes=[shapes_of(model)], options=options):
        assert shapes_of(case) == shapes_of(model)


def test_the_other_shapes_follow_from_those_that_are_pinned(narrowed):
    listed = narrowed("linear", shapes=[{"x": (3, 7)}, {"x": (400, 1000)}])  # more than would be drawn unasked
    assert {(case.tensors["x"].shape, case.tensors["weight"].shape[1]) for case in listed} == {
        ((3, 7), 7),
        ((400, 1000), 1000),
    }
    free = narrowed("linear", shapes=st.fixed_dictionaries({"x": st.tuples(st.integers(11, 19))}))
    assert all(11 <= case.tensors["weight"].shape[1] <= 19 for case in free)


def test_unbatched_input_and_gradients_can_be_ruled_out(narrowed):
    assert {len(case.tensors["x"].shape) for case in narrowed("conv2d")} == {3, 4}
    cases = narrowed("conv2d", unbatched=False, gradients={"weight"})
    assert {(len(case.tensors["x"].shape), case.differentiate) for case in cases} == {(4, ("weight",))}


@pytest.mark.parametrize(
    ("name", "narrowing", "reason"),
    [
        ("linear", Narrowing(shapes=[{"x": (2, 3), "weight": (4, 5)}]), "weight must have shape (4, 3)"),
        ("lstm", Narrowing(shapes=[{"x": (2, 3)}]), "x must be (batch, time, features)"),
        ("huber_loss", Narrowing(options={"delta": [-1]}), "delta must be positive"),
        ("conv2d", Narrowing(options={"stride": [0]}), "stride must be"),
    ],
)
def test_an_impossible_narrowing_gives_the_reason_and_no_case(name, narrowing, reason):
    for discard in itertools.islice(stream(Request(OPS[name], "float32", narrowing=narrowing), 0), 12):
        assert isinstance(discard, Discard)
        assert reason in str(discard)
