"""The ResNet in flax nnx, channels last, with each convolution and its norm in one module."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from ports.checkpoint import Checkpoint, for_channels_last, loaded
from ports.convnet.original import BLOCKS, CLASSES, DROPOUT, FEATURES, NARROW, WIDE
from ports.fault import Sites
from ports.flax_weights import dense, norm


class ConvNorm(nnx.Module):
    def __init__(
        self,
        at: Sites,
        names: tuple[str, str],
        inputs: int,
        outputs: int,
        size: int,
        *,
        stride: int = 1,
        groups: int = 1,
        epsilon: float = 1e-5,
        rngs: nnx.Rngs,
    ) -> None:
        conv, bn = names
        self.source = (at.prefix + conv, at.prefix + bn)
        window = {"strides": stride, "padding": size // 2, "feature_group_count": groups}
        self.conv = at.layer(conv, nnx.Conv, inputs, outputs, (size, size), **window, use_bias=False, rngs=rngs)
        self.norm = at.layer(bn, nnx.BatchNorm, outputs, use_running_average=True, epsilon=epsilon, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.norm(self.conv(x))


class ResidualBlock(nnx.Module):
    def __init__(self, at: Sites, inputs: int, outputs: int, stride: int, rngs: nnx.Rngs) -> None:
        self.first = ConvNorm(at, ("conv1", "bn1"), inputs, outputs, 3, stride=stride, rngs=rngs)
        self.second = ConvNorm(at, ("conv2", "bn2"), outputs, outputs, 3, rngs=rngs)
        names = ("downsample.0", "downsample.1")
        self.projection = ConvNorm(at, names, inputs, outputs, 1, stride=stride, rngs=rngs) if stride > 1 else None
        self.activation, self.add = at.step("relu", nnx.relu), at.step("add", jnp.add)

    def __call__(self, x: jax.Array) -> jax.Array:
        shortcut = x if self.projection is None else self.projection(x)
        return self.activation(self.add(shortcut, self.second(self.activation(self.first(x)))))


class SeparableBlock(nnx.Module):
    def __init__(self, at: Sites, rngs: nnx.Rngs) -> None:
        self.spatial = ConvNorm(at, ("depthwise", "bn1"), WIDE, WIDE, 3, groups=WIDE, epsilon=1e-3, rngs=rngs)
        self.mix = ConvNorm(at, ("pointwise", "bn2"), WIDE, WIDE, 1, epsilon=1e-3, rngs=rngs)
        self.activation, self.add = at.step("act", nnx.swish), at.step("add", jnp.add)

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.add(x, self.mix(self.activation(self.spatial(x))))


class Classifier(nnx.Module):
    def __init__(self, at: Sites, rngs: nnx.Rngs) -> None:
        self.stem = ConvNorm(at, ("conv1", "bn1"), 3, NARROW, 7, stride=2, rngs=rngs)
        self.pool_padding = at.step("maxpool.padding", ((1, 1), (1, 1)))
        residual = [ResidualBlock(at.within(name), *sizes, rngs) for name, *sizes in BLOCKS]
        self.trunk = nnx.Sequential(*residual, SeparableBlock(at.within("layer2.1"), rngs))
        self.hidden = nnx.Linear(FEATURES, WIDE, rngs=rngs)
        self.dropout = at.layer("classifier.2", nnx.Dropout, DROPOUT, deterministic=True, rngs=rngs)
        self.logits = nnx.Linear(WIDE, CLASSES, rngs=rngs)

    def __call__(self, images: jax.Array) -> jax.Array:
        x = nnx.max_pool(nnx.relu(self.stem(images)), (3, 3), (2, 2), self.pool_padding)
        x = nnx.avg_pool(self.trunk(x), (2, 2), (2, 2))
        return self.logits(self.dropout(nnx.relu(self.hidden(x.reshape(len(x), -1)))))


def build(weights: Checkpoint, dtype: str, sites: Sites) -> nnx.Module:
    def assign(module: nnx.Module, **values: np.ndarray) -> None:
        for name, value in values.items():
            variable = getattr(module, name)
            variable.set_value(jnp.asarray(loaded(value, variable[...]), dtype))

    model = Classifier(sites, nnx.Rngs(0))
    for _, module in nnx.iter_graph(model):
        if isinstance(module, ConvNorm):
            conv, bn = module.source
            assign(module.conv, kernel=weights[f"{conv}.weight"].transpose(2, 3, 1, 0))
            assign(module.norm, **norm(weights, bn), mean=weights[f"{bn}.running_mean"])
            assign(module.norm, var=weights[f"{bn}.running_var"])
    kernel = for_channels_last(weights["classifier.0.weight"], WIDE).T
    assign(model.hidden, kernel=kernel, bias=weights["classifier.0.bias"])
    assign(model.logits, **dense(weights, "classifier.3"))
    return model
