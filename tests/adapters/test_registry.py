import subprocess
import sys

import pytest

from layerdiff.adapters.discovery.adapter import Adapter
from layerdiff.adapters.discovery.registry import ADAPTERS, installed, load_driver, routes


def test_listing_and_scripting_import_no_framework():
    program = """
import sys
import numpy as np
from layerdiff.adapters import call
from layerdiff.adapters.client import worker
from layerdiff.adapters.discovery import registry
from layerdiff.adapters.scripts import script, wanted
for name, adapter in registry.ADAPTERS.items():
    registry.installed(adapter)
    if adapter.language != "python":
        continue
    relu = call.Call("relu", registry.routes(name)["relu"][0], {"x": call.Tensor(np.ones(1), "float64")}, {})
    script.call_source(name, relu, wanted.Wanted("forward", 0, adapter.modes[0]))
print({"torch", "jax", "flax", "optax", "tensorflow", "keras", "mlx.core", "onnx", "ml_dtypes"} & set(sys.modules))
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "set()\n"


def test_an_op_can_have_several_routes():
    assert routes("tensorflow")["batch_norm"][0] == "tf.nn.batch_normalization"
    assert "keras.layers.BatchNormalization" in routes("tensorflow")["batch_norm"]


def test_tensorflow_takes_from_keras_only_what_it_lacks():
    assert "keras.layers.Dense" in routes("tensorflow")["linear"]
    assert routes("tensorflow")["relu"] == ("tf.nn.relu",)


def test_a_bare_folder_is_not_an_install(tmp_path, monkeypatch):
    (tmp_path / "some_framework").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    assert not installed(Adapter("some", ("numpy", "some_framework"), (), ("eager",)))
    assert installed(Adapter("some", ("numpy",), (), ("eager",)))


@pytest.mark.parametrize("adapter", [name for name, one in ADAPTERS.items() if one.modules and not one.driver])
def test_a_driver_has_its_adapters_modes_and_no_other(adapter):
    pytest.importorskip(adapter)
    for mode in ADAPTERS[adapter].modes:
        assert adapter in load_driver(adapter, mode).versions()
    with pytest.raises(ValueError, match="has no mode 'lazy'"):
        load_driver(adapter, "lazy")
