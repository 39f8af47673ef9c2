import sys
from types import ModuleType

import pytest

from layerdiff.adapters.discovery.availability import Absent, lacking, load
from layerdiff.adapters.discovery.registry import ADAPTERS, find_route, installed, load_bindings


@pytest.mark.parametrize("adapter", ["torch", "jax", "tensorflow", "mlx", "onnxruntime"])
def test_the_pinned_release_lacks_nothing(adapter):
    """Or a misspelt api would pass for one that is missing."""
    if not installed(ADAPTERS[adapter]):
        pytest.skip(f"{adapter} is not installed")
    assert [binding.reason for binding in load_bindings(adapter).values() if isinstance(binding, Absent)] == []


def test_keras_2_is_not_usable(monkeypatch):
    old = ModuleType("keras")
    old.__version__ = "2.15.0"
    monkeypatch.setitem(sys.modules, "keras", old)
    key = ("linear", "keras.layers.Dense")
    assert load({key: find_route("tensorflow", *key)}, ["keras"])[key].reason == "keras 2.15.0 is older than 3"
    assert sys.modules["keras"] is old


@pytest.mark.parametrize(
    ("message", "name"),
    [
        ('ValueError: Unknown resize method "{}"', "area"),
        ("TypeError: resize() got an unexpected keyword argument '{}'", "antialias"),
        ("AttributeError: module 'jax.image' has no attribute '{}'", "resize"),
    ],
)
def test_only_a_name_that_the_binding_uses_is_excused(message, name):
    route = find_route("jax", "resize_area", "jax.image.resize")
    assert name in lacking(route, message.format(name))
    assert not lacking(route, message.format("of_its_own"))
