import pytest

from layerdiff.adapters.failure import LIMIT, describe


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ("", "ValueError"),
        ("\x1b[1mtwo\nlines\x1b[0m\n\nArguments received by Dense.call(): x", "ValueError: two lines"),
        ("in /some/folder/conv.cc:12 of <f at 0x7f12ab34cd56>", "ValueError: in conv.cc:12 of <f at 0x>"),
        ("{{function_node __wrapped__Conv2D_device_/job:localhost}} want a/b.c", "ValueError: want a/b.c"),
    ],
)
def test_a_message_keeps_only_what_never_varies(text, want):
    assert describe(ValueError(text)) == want


def test_a_message_is_short():
    assert len(describe(ValueError("word " * 1000))) == LIMIT
