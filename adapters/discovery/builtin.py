"""The adapters that come with layerdiff."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ..capabilities import Capabilities
from .adapter import Adapter, Exporter, KernelRules, Override

_KERAS_DRIVER = "keras.driver:KerasDriver"
_X64 = Override("KERAS_X64_MODE", "off", "keras.layers.", "Keras keeps float64 only if KERAS_X64_MODE says so")

_TORCH = Adapter(
    "torch",
    modules=("torch",),
    requirements=("torch",),
    gpu_companions=("nvidia", "triton"),
    capabilities={
        "eager": Capabilities(cheap_variants=True),
        **dict.fromkeys(
            ("compiled", "dynamic"), Capabilities(second_order=False, compiles="slowly", cheap_variants=True)
        ),
    },
    devices=("cpu", "cuda", "mps"),
    driver="torch.driver:TorchDriver",
    float8=True,
    kernels=KernelRules(
        autocast=True,
        packages=("torch",),
        objects="torch.user_objects:TorchObjects",
        recorder="torch.recording:record",
        sender="torch.device_array:sender",
    ),
)
_STATIC = "options are Python values, so under jax.jit they belong in static_argnames"
_JAX = Adapter(
    "jax",
    modules=("jax",),
    libraries=("flax.nnx", "optax"),
    requirements=("jax", "flax", "optax"),
    companions=("jaxlib", "ml_dtypes", "opt_einsum"),
    gpu_companions=("nvidia", "jax_plugins", "jax_cuda12_plugin", "jax_cuda13_plugin"),
    # Eager jax compiles each of its steps.
    capabilities={"compiled": Capabilities(compiles="shapes", screens=True), "eager": Capabilities(compiles="shapes")},
    devices=("cpu", "cuda"),
    extras={"cpu": "cpu", "cuda": "cuda12"},
    environment={"PJRT_NPROC": "1"},
    driver="jax.driver:JaxDriver",
    float8=True,
    kernels=KernelRules(
        mode="auto",
        global_generator=False,
        always_compiled=True,
        advice=(("Concretization", _STATIC), ("Tracer", _STATIC)),
        packages=("jax", "jaxlib", "flax", "equinox"),
        objects="jax.user_objects:JaxObjects",
        recorder="jax.recording:record",
    ),
)
_TENSORFLOW = Adapter(
    "tensorflow",
    modules=("tensorflow",),
    libraries=("keras",),
    requirements=("tensorflow", "keras"),
    companions=("ml_dtypes", "opt_einsum"),
    gpu_companions=("nvidia",),
    capabilities={"eager": Capabilities(), **dict.fromkeys(("compiled", "graph"), Capabilities(compiles="shapes"))},
    devices=("cpu", "cuda"),
    extras={"cuda": "and-cuda"},
    environment={"KERAS_BACKEND": "tensorflow", "TF_NUM_INTRAOP_THREADS": "1", "TF_NUM_INTEROP_THREADS": "1"},
    driver="tensorflow.driver:TensorFlowDriver",
    float8=True,
    wrapper=_KERAS_DRIVER,
    folders=("tensorflow", "keras"),
    kernels=KernelRules(
        tensors_by_position=True,
        ignores_custom_gradient=("jvp", "vmap"),
        packages=("tensorflow",),
        objects="tensorflow.user_objects:TensorFlowObjects",
        recorder="tensorflow.recording:record",
    ),
)
_MLX = Adapter(
    "mlx",
    modules=("mlx.core",),
    requirements=("mlx[cpu]",),
    gpu_companions=("nvidia",),
    capabilities={"eager": Capabilities(mixed_precision=False)},
    devices=("cpu", "cuda", "mps"),
    extras={"cpu": "cpu", "cuda": "cuda"},
    # Unless compiling is off, mlx.nn runs a C++ compiler for each activation and dtype.
    environment={"MLX_DISABLE_COMPILE": "1", "MLX_ENABLE_TF32": "0"},
    driver="mlx.driver:MlxDriver",
    kernels=KernelRules(packages=("mlx",)),
)
_ONNXRUNTIME = Adapter(
    "onnxruntime",
    modules=("onnxruntime", "onnx"),
    libraries=("torch",),
    requirements=("onnxruntime", "onnx", "onnxscript", "torch"),
    companions=("onnxscript", "onnx_ir"),
    # With and without graph optimisations. Either makes a session in about a millisecond.
    capabilities=dict.fromkeys(
        ("compiled", "eager"),
        Capabilities(gradients=False, forward_mode=False, second_order=False, mixed_precision=False),
    ),
    driver="onnxruntime.driver:OnnxRuntimeDriver",
    exporter=Exporter("torch", "torch.onnx.export", ("torch", "onnxscript"), "shapes"),
)
_FLUX = Adapter(
    "flux",
    modules=(),
    requirements=(),
    # Julia's time goes into compiling. Batches would not shorten that, and a second process would do it all again.
    capabilities={
        "eager": Capabilities(
            forward_mode=False,
            second_order=False,
            mixed_precision=False,
            compiles="types",
            takes_batches=False,
            costly_start=True,
        )
    },
    devices=("cpu", "cuda", "jlarrays"),
    language="julia",
    worker="flux.client:JuliaWorker",
    script_writer="flux.bug_script:julia_script",
)


def _keras_on(backend: Adapter, override: Override | None = None, device_variable: str = "") -> Adapter:
    return replace(
        backend,
        name=f"keras-{backend.name}",
        modules=("keras", backend.modules[0]),
        libraries=("keras",),
        requirements=("keras", backend.requirements[0]),
        # Unless it is told otherwise, Keras narrows float64 to float32, as jax does.
        environment={**backend.environment, "KERAS_BACKEND": backend.name, _X64.variable: "explicit_x64"},
        device_variable=device_variable,
        wrapper=_KERAS_DRIVER,
        backend=backend.name,
        folders=("keras",),
        override=override,
    )


USUAL = (_TORCH, _JAX, _TENSORFLOW)  # what a run takes when no target is named
# On torch, Keras moves every tensor to the best device of the machine, unless it is told another.
_KERAS_TORCH = _keras_on(_TORCH, _X64, "KERAS_TORCH_DEVICE")
BUILT_IN = (*USUAL, _keras_on(_TENSORFLOW), _keras_on(_JAX, _X64), _KERAS_TORCH, _MLX, _ONNXRUNTIME, _FLUX)
LAYER_LIBRARIES = {"keras": "keras.user_objects"}  # that run on several frameworks, and what opens their layers
ALIASES = {"pytorch": "torch", "tf": "tensorflow"}
# Ready-made targets: an adapter with another set of CPU kernels, which the environment chooses.
KERNEL_SETS: dict[str, tuple[str, Mapping[str, str]]] = {
    "torch-no-onednn": ("torch", {"LAYERDIFF_ONEDNN": "0"}),
    "torch-no-simd": ("torch", {"ATEN_CPU_CAPABILITY": "default"}),
    "tensorflow-onednn": ("tensorflow", {"TF_ENABLE_ONEDNN_OPTS": "1"}),
    "tensorflow-no-onednn": ("tensorflow", {"TF_ENABLE_ONEDNN_OPTS": "0"}),
}
# The class that traces a whole model, and the packages that its models are of. A Keras model may be a torch module too.
MODEL_TRACERS = {
    "keras": ("keras.models.model:keras_model", ("keras",)),
    "torch": ("torch.models.model:TorchModel", ("torch",)),
    "jax": ("jax.models.model:JaxModel", _JAX.kernels.packages),
}
KERAS_TRACERS = {  # by Keras' backend
    "tensorflow": "tensorflow.models.model:KerasOnTensorFlow",
    "jax": "jax.models.keras_model:KerasOnJax",
    "torch": "torch.models.keras_model:KerasOnTorch",
}
