"""A tagger: two LSTM layers, a GRU and a bidirectional LSTM. Padding is read like any other token."""

import numpy as np
from torch import Tensor, nn

from ports import seeded
from ports.seeded import LENGTH, VOCABULARY

EMBEDDING, WIDTH, TAGS, DROPOUT = 32, 64, 17, 0.25


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(EMBEDDING, WIDTH, num_layers=2, batch_first=True)
        self.drop = nn.Dropout(DROPOUT)
        self.gru = nn.GRU(WIDTH, WIDTH, batch_first=True)
        self.context = nn.LSTM(WIDTH, WIDTH // 2, batch_first=True, bidirectional=True)

    def forward(self, x: Tensor) -> Tensor:
        x, _ = self.lstm(x)
        x, _ = self.gru(self.drop(x))
        x, _ = self.context(x)
        return x


class Tagger(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, EMBEDDING)
        self.encoder = Encoder()
        self.norm = nn.LayerNorm(WIDTH)
        self.head = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Dropout(DROPOUT), nn.Linear(WIDTH, TAGS))

    def forward(self, tokens: Tensor) -> Tensor:
        return self.head(self.norm(self.encoder(self.embed(tokens))))


def trained() -> nn.Module:
    model = seeded.randomise(Tagger(), gain=1.5, embedding=0.1)
    # Or the biases would drown such small embeddings.
    nn.init.normal_(model.encoder.lstm.weight_ih_l0, std=1.0)
    return model


def inputs() -> np.ndarray:
    return seeded.tokens(LENGTH, 20, 15, LENGTH)
