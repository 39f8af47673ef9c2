"""A case id holds the whole case, and anything that is not a whole id is refused with the cause."""

import base64
import json
import math
import re
import zlib
from dataclasses import replace

import pytest

from layerdiff.cases.model.case import Case, TensorSpec
from layerdiff.cases.model.ids import MAX_ELEMENTS, CaseIdError, decode, encode
from layerdiff.cases.model.recipes import Recipe

SPEC = TensorSpec((2, 3), "float32", Recipe("normal", (0, 1), seed=7))
CASE = Case("elu", {"x": SPEC}, {"alpha": 0.3}, ("x",), (SPEC,))
ID = encode(CASE)


def sealed(text):
    """An id with a right checksum around any text, as another version's writer might make."""
    packer = zlib.compressobj(wbits=-15)
    packed = packer.compress(text.encode()) + packer.flush()
    body = base64.urlsafe_b64encode(packed + zlib.crc32(b"relu" + packed).to_bytes(4, "big"))
    return "ld1-relu-" + body.decode().rstrip("=")


def content(shape=(2,), dtype="float32", recipe=("normal", (0, 1)), layout="contiguous", **parts):
    return json.dumps({"t": [["x", shape, dtype, recipe, layout]], "d": ["x"], "c": [None], **parts})


def exactly(case):
    """Unlike ==, repr tells -0.0 from 0 and finds NaN equal to itself. Only a share of 0 may come back as 0.0."""
    return repr(case.map(lambda spec: replace(spec, recipe=replace(spec.recipe, share=float(spec.recipe.share)))))


def test_a_drawn_case_comes_back_from_its_id(op, corpus):
    for case in corpus(op.name):
        case_id = encode(case)
        assert re.fullmatch(rf"ld1-{op.name}-[A-Za-z0-9_-]+", case_id)  # safe in a shell, unquoted
        assert exactly(decode(case_id)) == exactly(case)


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16", "float16"])
def test_special_values_come_back_bit_for_bit(dtype):
    special = (math.nan, math.inf, -math.inf, -0.0, 0.0, 5e-324, 0.1 + 0.2, 1.7976931348623157e308)
    for recipe in (Recipe("literal", special), Recipe("pick", special, 3, sprinkle=special, share=0.5)):
        spec = TensorSpec((8,), dtype, recipe)
        case = Case("softplus", {"x": spec}, {"threshold": math.inf, "beta": -0.0}, (), (None,))
        again = decode(encode(case))
        assert repr(again) == repr(case)
        assert again.tensors["x"].values().tobytes() == spec.values().tobytes()


def test_an_id_that_was_wrapped_when_pasted_is_read():
    assert decode(f"  {ID[:5]}\n\t{ID[5:30]}\r\n   {ID[30:]} \n") == CASE


def test_every_truncation_is_refused():
    for length in range(len(ID)):
        with pytest.raises(CaseIdError, match="was all of it copied" if length > len("ld1-elu-") else "not a case id"):
            decode(ID[:length])


def test_every_changed_dropped_or_added_character_is_refused():
    for at in (*range(len("ld1-"), len("ld1-elu")), *range(len("ld1-elu-"), len(ID))):
        for replacement in {"A", "B", "_", "", ID[at] * 2} - {ID[at]}:
            with pytest.raises(CaseIdError, match="damaged"):
                decode(ID[:at] + replacement + ID[at + 1 :])


@pytest.mark.parametrize("text", ["", "relu", f"'{ID}'", f"{ID}…", f"layerdiff repro {ID}", "x" * 10_000], ids=len)
def test_other_text_is_refused_briefly(text):
    with pytest.raises(CaseIdError, match="is not a case id") as refusal:
        decode(text)
    assert len(str(refusal.value)) < 200


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(CaseIdError, match=r"format 2.*upgrade"):
        decode("ld2" + ID[3:])


def test_the_size_limit_counts_tensors_and_cotangents_together():
    half = replace(SPEC, shape=(MAX_ELEMENTS // 2,))
    largest = replace(CASE, tensors={"x": half}, cotangents=(half,))
    assert decode(encode(largest)) == largest
    with pytest.raises(CaseIdError, match="too large"):
        decode(encode(replace(largest, cotangents=(replace(half, shape=(half.size + 1,)),))))


def test_sealed_content_is_read_when_it_is_valid():
    assert decode(sealed(content())).tensors == {"x": TensorSpec((2,), "float32", Recipe("normal", (0, 1)))}


INVALID = {
    "later part": (content(chain=[]), "unknown parts.*chain.*later layerdiff"),
    "huge shape": (content(shape=(10**9, 10**9)), "too large"),
    "negative size": (content(shape=(-1,)), "bad shape"),
    "fractional size": (content(shape=(1.5,)), "bad shape"),
    "high rank": (content(shape=(1,) * 17), "bad shape"),
    "negative seed": (content(recipe=("normal", (0, 1), -1)), "bad shape or seed"),
    "dtype": (content(dtype="float8"), "unknown dtype.*float8"),
    "recipe": (content(recipe=("cauchy", (0, 1))), "unknown.*cauchy"),
    "layout": (content(layout="diagonal"), "unknown.*diagonal"),
    "layout for the rank": (content(layout="transposed"), "layout.*transposed"),
    "argument count": (content(recipe=("normal", (0,))), "bad arguments"),
    "argument type": (content(recipe=("normal", (0, "1"))), "bad arguments"),
    "short literal": (content(recipe=("literal", (0,))), "bad arguments"),
    "nothing to pick": (content(recipe=("pick", ())), "bad arguments"),
    "fractional axis": (content(recipe=("normal", (0, 1), 0, 0.5)), "bad arguments"),
    "no tensors": (content(t=[], d=[]), "missing"),
    "gradient of nothing": (content(d=["weight"]), "missing"),
    "not JSON": ("{", "does not hold a valid case"),
    "not an object": ("[]", "does not hold a valid case"),
    "deep nesting": ("[" * 100_000, "does not hold a valid case"),
    "huge text": (content(o={"padding": " " * 2**23}), "does not hold a valid case"),
}


@pytest.mark.parametrize(("text", "cause"), INVALID.values(), ids=INVALID)
def test_invalid_content_under_a_right_checksum_is_refused(text, cause):
    with pytest.raises(CaseIdError, match=cause):
        decode(sealed(text))
