"""A GPT with pre-norm blocks, fused qkv and a tied head."""

import numpy as np
import torch
from torch import Tensor, nn

from ports import seeded
from ports.seeded import LENGTH, VOCABULARY

WIDTH, HIDDEN, HEADS, DEPTH, POSITIONS, DROPOUT = 64, 128, 4, 3, 32, 0.1


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.proj = nn.Linear(WIDTH, WIDTH)
        self.drop = nn.Dropout(DROPOUT)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        batch, length, _ = x.shape
        q, k, v = self.qkv(x).view(batch, length, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        y = nn.functional.scaled_dot_product_attention(q, k, v, attn_mask=mask)
        return self.drop(self.proj(y.transpose(1, 2).reshape(batch, length, WIDTH)))


class MLP(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fc = nn.Linear(WIDTH, HIDDEN)
        self.act = nn.GELU()
        self.proj = nn.Linear(HIDDEN, WIDTH)
        self.drop = nn.Dropout(DROPOUT)

    def forward(self, x: Tensor) -> Tensor:
        return self.drop(self.proj(self.act(self.fc(x))))


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.ln_1 = nn.LayerNorm(WIDTH)
        self.attn = Attention()
        self.ln_2 = nn.LayerNorm(WIDTH)
        self.mlp = MLP()

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        x = x + self.attn(self.ln_1(x), mask)
        return x + self.mlp(self.ln_2(x))


class GPT(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.wte = nn.Embedding(VOCABULARY, WIDTH)
        self.wpe = nn.Embedding(POSITIONS, WIDTH)
        self.drop = nn.Dropout(DROPOUT)
        self.blocks = nn.ModuleList(Block() for _ in range(DEPTH))
        self.ln_f = nn.LayerNorm(WIDTH)
        self.head = nn.Linear(WIDTH, VOCABULARY, bias=False)
        self.head.weight = self.wte.weight

    def forward(self, tokens: Tensor, attention_mask: Tensor) -> Tensor:
        length = tokens.shape[1]
        mask = torch.ones(length, length, dtype=torch.bool).tril() & attention_mask[:, None, None, :].bool()
        x = self.drop(self.wte(tokens) + self.wpe(torch.arange(length)))
        for block in self.blocks:
            x = block(x, mask)
        return self.head(self.ln_f(x))


@torch.no_grad()
def trained() -> nn.Module:
    model = seeded.randomise(GPT(), gain=1.0)
    # As in trained models, a branch adds little to the residual stream, which grows with depth.
    for name, parameter in model.named_parameters():
        if ".proj." in name:
            parameter.mul_(0.2)
    return model


def inputs() -> tuple[np.ndarray, np.ndarray]:
    tokens = seeded.tokens(LENGTH, 19, 13)
    return tokens, (tokens != 0).astype(np.int64)
