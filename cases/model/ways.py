"""The ways in which a case can be called. `layerdiff.adapters.call.Call` says what each is."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace

NO_GRAD, OUT, INPLACE = "no_grad", "out", "inplace"
PER_SAMPLE, SUMS = "vmap_gradients", "vmap_sums"
MAPS = ("vmap", "vmap_last", "vmap_others", "vmap_all", PER_SAMPLE, SUMS)
FORMS = (OUT, INPLACE)
WAYS = (NO_GRAD, "backward_twice", "inplace_output", *MAPS, *FORMS)
FORWARD_ONLY = (NO_GRAD, OUT, SUMS)
SHAPED = (OUT, SUMS)  # their call must be told the shapes of its outputs
LAYOUTS_OF_OUT = ("offset", "sliced", "gapped", "transposed", "channels_last", "channels_last_strict")
LENGTHS = tuple(2**power + 1 for power in range(3, 17))  # of long maps: each just past a whole number of tiles


@dataclass(frozen=True)
class Way:
    """A case has it as text: the kind, and then what is not as usual, as in "vmap_all axis=-1 slices=129"."""

    kind: str
    axis: int = 0
    slices: int = 3
    layout: str = "contiguous"

    @classmethod
    def of(cls, text: str) -> Way:
        """Raises ValueError or TypeError if the text is of another form."""
        kind, *rest = text.split(" ")
        details = dict(part.split("=") for part in rest)
        return cls(kind, **{name: word if name == "layout" else int(word) for name, word in details.items()})  # type: ignore[arg-type]

    @property
    def details(self) -> dict[str, int | str]:
        return {one.name: value for one in fields(self)[1:] if (value := getattr(self, one.name)) != one.default}

    def without(self, detail: str) -> Way:
        return replace(self, **{detail: getattr(Way, detail)})

    def __str__(self) -> str:
        return " ".join([self.kind, *(f"{name}={value}" for name, value in self.details.items())])


def kind_of(way: str) -> str:
    return way.partition(" ")[0]
