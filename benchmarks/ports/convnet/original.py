"""A ResNet with a strided stem, a depthwise separable block and a flattened head."""

import numpy as np
import torch
from torch import Tensor, nn

from ports import seeded

SIZE, NARROW, WIDE, CLASSES, DROPOUT = 32, 32, 64, 10, 0.2
FEATURES = WIDE * 2 * 2
# Each residual block's name, channels in and out, and stride.
BLOCKS = (("layer1.0", NARROW, NARROW, 1), ("layer1.1", NARROW, NARROW, 1), ("layer2.0", NARROW, WIDE, 2))


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.relu = nn.ReLU(inplace=True)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = None
        if stride > 1:
            self.downsample = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        out = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        out += x if self.downsample is None else self.downsample(x)
        return self.relu(out)


class Separable(nn.Module):
    """With the eps of the mobile nets that such blocks come from."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.depthwise = nn.Conv2d(channels, channels, 3, 1, 1, groups=channels, bias=False)
        self.bn1 = nn.BatchNorm2d(channels, eps=1e-3)
        self.act = nn.SiLU()
        self.pointwise = nn.Conv2d(channels, channels, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(channels, eps=1e-3)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.bn2(self.pointwise(self.act(self.bn1(self.depthwise(x)))))


class ResNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, NARROW, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(NARROW)
        self.relu = nn.ReLU(inplace=True)
        self.maxpool = nn.MaxPool2d(3, 2, 1)
        first, second, third = (BasicBlock(*sizes) for _, *sizes in BLOCKS)
        self.layer1 = nn.Sequential(first, second)
        self.layer2 = nn.Sequential(third, Separable(WIDE))
        self.avgpool = nn.AvgPool2d(2)
        self.classifier = nn.Sequential(
            nn.Linear(FEATURES, WIDE), nn.ReLU(inplace=True), nn.Dropout(DROPOUT), nn.Linear(WIDE, CLASSES)
        )

    def forward(self, images: Tensor) -> Tensor:
        x = self.maxpool(self.relu(self.bn1(self.conv1(images))))
        x = self.avgpool(self.layer2(self.layer1(x)))
        return self.classifier(torch.flatten(x, 1))


def _images(count: int, seed: int) -> np.ndarray:
    """Patches of colour under noise, so that neighbouring pixels are alike."""
    rng = np.random.default_rng(seed)
    patches = rng.standard_normal((count, 3, SIZE // 4, SIZE // 4), np.float32).repeat(4, 2).repeat(4, 3)
    return 0.8 * patches + 0.6 * rng.standard_normal(patches.shape, np.float32)


@torch.no_grad()
def trained() -> nn.Module:
    model = seeded.randomise(ResNet(), gain=0.5)
    # The running statistics are those of other images.
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
    model(torch.from_numpy(_images(16, seed=1)))
    return model


def inputs() -> np.ndarray:
    return _images(3, seed=0)
