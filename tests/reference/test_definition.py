"""The calling convention that every op shares."""

import inspect

import ml_dtypes
import numpy as np
import pytest

from layerdiff import reference
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.reference.definition import DEFINITIONS


@pytest.fixture
def few(op, samples):
    return samples(op.name)[:4]


def everything(op, sample):
    """The outputs and the gradients that are given, for fixed cotangents."""
    outputs, pullback = sample.run(op.definition.function)
    floats = [y for name, y in zip(op.outputs, outputs, strict=True) if name not in op.positions]
    return [*floats, *(g for g in pullback(sample.cotangents(outputs)).values() if g is not None)]


def assert_same(got, want):
    for a, b in zip(got, want, strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


def copies(sample):
    return {name: np.array(x) for name, x in sample.tensors.items() if x is not None}


def test_every_op_is_defined_declared_and_exported():
    assert set(reference.__all__) == set(DEFINITIONS) == set(OPS)
    assert all(
        getattr(reference, name) is op.definition.function for name, op in OPS.items() if not op.definition.added
    )


def test_an_op_is_documented_and_names_its_first_tensor_as_the_others_do(op):
    assert op.definition.function.__doc__
    assert next(iter(inspect.signature(op.definition.function).parameters)) in ("x", "query")


@pytest.mark.parametrize("writeable", [True, False])
def test_inputs_and_cotangents_are_never_changed_or_handed_back(op, samples, writeable):
    for sample in samples(op.name)[writeable::4]:
        tensors = copies(sample)
        cotangents = sample.cotangents(sample.run(op.definition.function)[0])
        given = [*tensors.values(), *cotangents]
        before = [x.copy() for x in given]
        for x in given:
            x.flags.writeable = writeable
        outputs, pullback = sample.with_tensors(tensors).run(op.definition.function)
        results = [*outputs, *(g for g in pullback(cotangents).values() if g is not None)]
        assert_same(given, before)
        assert not any(np.may_share_memory(result, x) for result in results for x in given), sample


def test_the_pullback_can_be_called_again_after_the_inputs_are_reused(op, few):
    for sample in few:
        tensors = copies(sample)
        outputs, pullback = sample.with_tensors(tensors).run(op.definition.function)
        first = pullback(sample.cotangents(outputs))
        for x in tensors.values():
            x[...] = 0
        assert_same(pullback(sample.cotangents(outputs)).values(), first.values())


def test_each_float_tensor_gets_a_gradient_of_its_shape_and_the_rest_none(op, samples):
    for sample in (*samples(op.name), *samples(op.name, "empty")):
        y, pullback = op.definition.function(**sample.tensors, **sample.options)
        if len(op.outputs) > 1:
            assert (type(y), len(y)) == (tuple, len(op.outputs))
        gradients = pullback(y)
        assert type(gradients) is tuple
        want = [x.shape if name in sample.floats else None for name, x in sample.tensors.items()]
        assert [None if g is None else g.shape for g in gradients] == want, sample


def test_integer_input_is_computed_in_floats_and_gets_no_gradient(op, few):
    for sample in [] if op.discrete else few:
        name = sample.floats[0]
        integers = sample.with_tensors({name: np.rint(np.clip(sample.tensors[name], -9, 9)).astype(np.int8)})
        outputs, pullback = integers.run(op.definition.function)
        assert_same(outputs, integers.cast(np.float64, [name]).run(op.definition.function)[0])
        assert pullback(outputs)[name] is None


def test_a_cotangent_of_none_is_zero(op, few):
    for sample in few:
        outputs, pullback = sample.run(op.definition.function)
        dy = sample.cotangents(outputs)
        for index, y in enumerate(outputs):
            got, want = (pullback([*dy[:index], zero, *dy[index + 1 :]]) for zero in (None, np.zeros_like(y)))
            assert_same(got.values(), want.values())


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_narrow_input_is_computed_in_float64(op, few, dtype):
    for sample in few[:4]:
        narrow = sample.cast(dtype)
        results = everything(op, narrow)
        assert {x.dtype for x in results} == {np.dtype(np.float64)}
        assert_same(results, everything(op, narrow.cast(np.float64)))


def test_one_long_double_tensor_makes_every_result_long_double(op, few):
    for sample in [] if op.discrete else few:
        results = everything(op, sample.cast(np.longdouble, sample.floats[-1:]))
        assert {x.dtype for x in results} == {np.dtype(np.longdouble)}, sample


def test_arguments_may_go_by_position(op, few):
    for sample in few:
        arguments = sample.tensors | sample.options
        names = [name for name in inspect.signature(op.definition.function).parameters if name in arguments]
        y, _ = op.definition.function(*map(arguments.get, names))
        assert_same(y if isinstance(y, tuple) else (y,), sample.run(op.definition.function)[0])


def test_lists_and_numbers_are_taken_as_arrays():
    y, pullback = reference.linear([1, 2], [[0.5, 0.25]])
    assert (y.tolist(), pullback([2])[1].tolist()) == ([1], [[2, 4]])
    assert reference.relu(2.0)[1](3) == (3,)


@pytest.mark.parametrize("name", [name for name, op in OPS.items() if op.definition.added])
def test_a_tensor_that_was_added_changes_nothing_for_programs_that_do_not_give_it(samples, name):
    definition, counts = OPS[name].definition, set()
    assert tuple(definition.tensors)[-len(definition.added) :] == definition.added
    for sample in samples(name)[::3]:
        y, pullback = getattr(reference, name)(**sample.tensors, **sample.options)
        given = any(sample.tensors[added] is not None for added in definition.added)
        counts.add((given, len(definition.tensors) - len(pullback(y))))
    assert counts == {(True, 0), (False, len(definition.added))}
