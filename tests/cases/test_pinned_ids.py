"""An id that was ever printed gives the same bytes for ever. Add to this table; never change a row of it."""

import hashlib
from dataclasses import fields

import pytest

from layerdiff.cases.model.case import LAYOUTS
from layerdiff.cases.model.dtypes import DTYPES
from layerdiff.cases.model.ids import decode
from layerdiff.cases.model.recipes import KINDS, Recipe

# what it pins -> the id, the sha256 of its tensors and cotangents, and its options
PINNED = {
    "normal": (
        "ld1-relu-Q1ZkrmMZi8MyPVMd41ig-lgs5uDRBrLBEgiA-moBTA6cPw",
        "fa07c8f4f3896062649f0b00f085d161d7d3140f018178362e487ad79d56aa6b",
        {},
    ),
    "uniform, sliced": (
        "ld1-elu-Q1ZkZo5qIsw3OtG6BnqGOhYWekAFRkA10BCIxTAU5EcgM1_JqlopMacgI1HJykDPuLYWAMAyIy8",
        "c36466556d5fa7561cb060e0abf77476014f92d43f4f8dcb51369f5eeca0e985",
        {"alpha": 0.3},
    ),
    "uniform in float64": (
        "ld1-tanh-Q1ZkZh6LYhfMNzrRugZ6hjoWFnpABUYgo9HMAnktthYAXkKw-A",
        "db2d4610a637605f8b6ae91c13bb8c4d2c48dc6fc9f5683ab0b24a7bcca701aa",
        {},
    ),
    "binades, transposed": (
        "ld1-tanh-Q1ZkqWNsHItiG8yLOtG6hgbGBjpm5rE6ICVIIROLYTLIo7G1AFJpTLg",
        "30ff24e1273738bf28ff4d275dbf9d242a5f5357ff6a40b8e20b7ab9e59ec4c9",
        {},
    ),
    "float16 from underflow to overflow": (
        "ld1-silu-Q1ZkbgAEsUgWR8P9qBOta2SuY2gRq2MCMhrNLJDXYmsB-G_qAQ",
        "854bc3ab25633ba19520920048fa034bed43c0e2e883b62cf5dca1d450d8258c",
        {},
    ),
    "bfloat16 from underflow to overflow": (
        "ld1-silu-Q1ZkbgAEschuiIZ7Uida19DYTMfQGKjAFGQ6mnEg38XWAgBa2mll",
        "cdfed04c683c517b2c703899b8cfe843856ca08ba6516991fef57920bcb5c31c",
        {},
    ),
    "integers, channels last": (
        "ld1-max_pool2d-Q1ZkpGOsY6JjGgt2JcRQuNd0onUNDYB2GhjE6piBjEAJqlio8VCzQV4FMvOVrKpRYwtop1FsbS0AZuFUiw",
        "4eb6d2fa354834de84bcc1a841ad48603fd64780904b3d2cb26878189dc7c42e",
        {"kernel_size": (1, 2)},
    ),
    "floats rounded and clipped to integers": (
        "ld1-relu-Q1ZkFgt2H7pxBnqmOoZArGsEYqRqGxvooPgsFmQZ2HSo0SCfxtYCAMo1HZI",
        "cfd42c673e756c28e6d6875eeabd3bc1b503822fa297dc43de40e36df21f53f4",
        {},
    ),
    "pick, broadcast": (
        "ld1-gelu-Q1ZkrGNoHovshGiIP4CW6Rnq6BroGegg-yhWB6waHjCxGHaAvBxbCwCADpYo",
        "f0f668a8b48151685c622fa23b4aedaf9a33a7371a4705df9e18e73528e6a2f1",
        {},
    ),
    "literal": (
        "ld1-selu-Q1ZkpGMci2QtspEgDyC8o2ugZ6BjoGeoY2ZqagRiA200MDCxsDCyMDK0MDQ2MjKLBbkAzUpQCMTWAgDkaRWZ",
        "e9801f0074bc46bf8a85b3af9b48b9e68aa42edfb37a40f675689daf3e5ad477",
        {},
    ),
    "flat": (
        "ld1-layer_norm-Q1ZkrGOiY4pqKNw6QwMDsI0WOrqGIMMxTMOnGazTUgeksRYAOaP3zQ",
        "f56afdf461e218c0631650696e7b3ccec8404769dd7b9a6d37e95f9e735bfcc1",
        {},
    ),
    "sprinkle and line": (
        "ld1-softmax-Q1ZkqmOmY45qKKp1hsY6BjrRCG_pGhrAANBKHQM9Y6CqWAyrQD4HMvOVrKohAW1YWwsAtiyV4Q",
        "c301a1664d17025192c892adefba47f37a921ebf9b8a85b0dd762c3bae565ee7",
        {"dim": 1},
    ),
    "no axes": (
        "ld1-relu-Q1aEah6qTYYGOrqGYHMM9AwMgWyQDWhGgnwYWwsAtvwb6A",
        "8c996a5a220a108361ddeaaaace64af99d90cf709256187da6e9f509ed9ea00c",
        {},
    ),
    "indices and an empty axis": (
        "ld1-embedding-Q1ZkDFIFdWA0wlcgu0xidQwNIV6INorVMdAzBlqAcHa0qY4BqmtQ3WmoYwBkgfXpgN0GcQxUO9RFINOBzHwlq2pYZMZnpl"
        "QoWRnV1gIAn3hYgA",
        "2d41edff6abc7b40a2d2f3fe10b0d9948dead761df7f1f18998f2327604f690c",
        {"padding_idx": 2},
    ),
    "boolean mask": (
        "ld1-scaled_dot_product_attention-gymChDdQoY6pjlEskuVoVgLNjQbHCmGlINVAMUjsEaHcCKwckQZ0ok11TGNhQRUNCVOwVwyNIKE"
        "ZbRCrY6BnrKMLdhfEgyC3Qb0IUhNbCwD7DiJy",
        "f894f66a55078ee0f1458f9207b8401cf44101b1a92d6f3e89c9355b2944a497",
        {},
    ),
    "lines that add up to 1": (
        "ld1-softmax-Q1ZkqmMci2IZzDtA2_TAqs0hvog2iNUx0INyDPRATomFWgA1PbYWAFfc2UI",
        "7b8272db2a491acc710a26c79da0d9784d93080ea2121202f949471533078c1a",
        {},
    ),
    "padding at either end": (
        "ld1-softmax-Q1ZkpGOKaiSqZcYQL0TDvRWrY6BnoKNrCKTMQBZi2IBhIDhYwK4xgBpmADHEUEcXYkgtACUkuws",
        "cc510d92dec05171d23278cadad15548152c5d36fd511f4f5228e23a90be7df5",
        {},
    ),
    "offset and gapped, in a second backward pass": (
        "ld1-relu-Q1ZkrGOCaiSqZeZAyfy0tGJgHMRiMY4I3emJBQXAkAPpLgcGd1JicnZ5YlFKfEk5MESVagEAIPaE",
        "87886d336d319e11cc704d323baa952f96626bc484583bcef670c9764fd3bb20",
        {},
    ),
    "repeating rows, strictly channels last": (
        "ld1-relu-Q1ZkrmOoY4RqKKp15hBPRMfqGOgZQNhwhjHIXOTwiwfFTHKJUizUaqi9sbUA9-v-jQ",
        "29ffd1da332b26e96026dafbe5a3da0ede802ec69c47ce95c38cef05c11b2b46",
        {},
    ),
    "a graph in float8, beyond both ends of its range": (
        "ld1-linear.silu.linear.multiply-Q1ZkqWMBM9IiPtUk1zgtD2QwzJ860bqGFjqGQD"
        "XGQNNhbo43BEpYoOg0zTUiQp8xSfqg7oc6HkjlK1lVK1XEpxXl5wKNsjIAipRkpBZBBEyUrIxqawFMUGPN",
        "b75d7396696214b0f867ccbe8ee5363b2015fcc2ea1cb787a7cd770762bac616",
        {"x_from_3": 0, "other_from_4": 2},
    ),
}


def digest(case):
    hashed = hashlib.sha256()
    for spec in case.specs:
        values = spec.values()
        hashed.update(f"{spec.dtype} {spec.layout} {values.shape} {values.dtype.name}".encode())
        hashed.update(values.astype(values.dtype.newbyteorder("<")).tobytes())
    return hashed.hexdigest()


@pytest.mark.parametrize(("case_id", "sha256", "options"), PINNED.values(), ids=PINNED)
def test_an_old_id_gives_the_same_bytes(case_id, sha256, options):
    case = decode(case_id)
    assert (digest(case), case.options) == (sha256, options)


def test_everything_that_an_id_can_hold_is_pinned():
    specs = [spec for case_id, _, _ in PINNED.values() for spec in decode(case_id).specs]
    assert {spec.recipe.kind for spec in specs} == set(KINDS)
    assert {spec.layout for spec in specs} == set(LAYOUTS)
    assert {spec.dtype for spec in specs} == set(DTYPES)
    for field in fields(Recipe):
        assert any(getattr(spec.recipe, field.name) != field.default for spec in specs), field.name
