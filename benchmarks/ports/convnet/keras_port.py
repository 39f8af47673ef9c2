"""The ResNet as a flat functional Keras model, channels last, in the manner of keras.applications."""

from typing import Any

import keras
from keras import layers

from ports.checkpoint import Checkpoint, for_channels_last
from ports.convnet.original import BLOCKS, CLASSES, DROPOUT, NARROW, SIZE, WIDE
from ports.fault import Sites
from ports.keras_weights import assign, dense, norm, policy

# The original's convolution and norm for each `<name>_conv` and `<name>_bn`.
SOURCES = {
    "stem": ("conv1", "bn1"),
    **{f"block{i}_{j}": (f"{name}.conv{j}", f"{name}.bn{j}") for i, (name, *_) in enumerate(BLOCKS, 1) for j in (1, 2)},
    "block3_0": ("layer2.0.downsample.0", "layer2.0.downsample.1"),
    "block4_dw": ("layer2.1.depthwise", "layer2.1.bn1"),
    "block4_pw": ("layer2.1.pointwise", "layer2.1.bn2"),
}


def _padded(x: Any, at: Sites, site: str, name: str, size: int, stride: int) -> tuple[Any, str]:
    """With a stride, "same" pads less on the left than torch does."""
    if at.step(f"{site}.pads_first", stride > 1 and size > 1):
        return layers.ZeroPadding2D(size // 2, name=f"{name}_pad")(x), "valid"
    return x, "same"


def _norm(x: Any, at: Sites, name: str, epsilon: float) -> Any:
    return at.layer(SOURCES[name][1], layers.BatchNormalization, epsilon=epsilon, name=f"{name}_bn")(x)


def _conv_norm(x: Any, at: Sites, name: str, filters: int, size: int, stride: int = 1, epsilon: float = 1e-5) -> Any:
    site = SOURCES[name][0]
    x, padding = _padded(x, at, site, name, size, stride)
    conv = at.layer(site, layers.Conv2D, filters, size, stride, padding=padding, use_bias=False, name=f"{name}_conv")
    return _norm(conv(x), at, name, epsilon)


def _residual(x: Any, at: Sites, site: str, name: str, filters: int, stride: int) -> Any:
    shortcut = _conv_norm(x, at, f"{name}_0", filters, 1, stride) if stride > 1 else x
    x = _conv_norm(x, at, f"{name}_1", filters, 3, stride)
    x = at.layer(f"{site}.relu", layers.ReLU, name=f"{name}_1_relu")(x)
    x = _conv_norm(x, at, f"{name}_2", filters, 3)
    return layers.ReLU(name=f"{name}_out")(at.layer(f"{site}.add", layers.Add, name=f"{name}_add")([shortcut, x]))


def _separable(x: Any, at: Sites) -> Any:
    y = layers.DepthwiseConv2D(3, padding="same", use_bias=False, name="block4_dw_conv")(x)
    y = _norm(y, at, "block4_dw", 1e-3)
    y = at.layer("layer2.1.act", layers.Activation, activation="swish", name="block4_activation")(y)
    y = _conv_norm(y, at, "block4_pw", WIDE, 1, epsilon=1e-3)
    return at.layer("layer2.1.add", layers.Add, name="block4_out")([x, y])


def _model(at: Sites, dtype: str) -> keras.Model:
    images = keras.Input((SIZE, SIZE, 3), dtype=dtype)
    x = layers.ReLU(name="stem_relu")(_conv_norm(images, at, "stem", NARROW, 7, 2))
    x, padding = _padded(x, at, "maxpool", "pool", 3, 2)  # zeros never exceed what a relu gives
    x = layers.MaxPooling2D(3, 2, padding, name="pool")(x)
    for i, (site, _, filters, stride) in enumerate(BLOCKS, 1):
        x = _residual(x, at, site, f"block{i}", filters, stride)
    x = layers.Flatten(name="flatten")(layers.AveragePooling2D(2, name="avg_pool")(_separable(x, at)))
    x = at.layer("classifier.0", layers.Dense, WIDE, activation="relu", name="fc")(x)
    x = at.layer("classifier.2", layers.Dropout, DROPOUT, name="top_dropout")(x)
    return keras.Model(images, layers.Dense(CLASSES, name="predictions")(x), name="resnet")


def build(weights: Checkpoint, dtype: str, sites: Sites) -> keras.Model:
    with policy(dtype):
        model = _model(sites, dtype)
    for name, (conv, bn) in SOURCES.items():
        layer = model.get_layer(f"{name}_conv")
        axes = (2, 3, 0, 1) if isinstance(layer, layers.DepthwiseConv2D) else (2, 3, 1, 0)
        assign(layer, [weights[f"{conv}.weight"].transpose(axes)])
        statistics = [weights[f"{bn}.running_mean"], weights[f"{bn}.running_var"]]
        assign(model.get_layer(f"{name}_bn"), norm(weights, bn) + statistics)
    kernel = for_channels_last(weights["classifier.0.weight"], WIDE).T
    assign(model.get_layer("fc"), [kernel, weights["classifier.0.bias"]])
    assign(model.get_layer("predictions"), dense(weights, "classifier.3"))
    return model
