import pytest

from hooks.filters import REDACTED
from hooks.filters.scanner import WINDOW
from tests.hooks.filters.samples import GITHUB, PRIVATE_KEY, make

LINE = "[INFO] _a_ *b* 50%25 done\n"


@pytest.mark.parametrize("patterns", [["BLUEBIRD"], ["BLUEB+IRD"]])
@pytest.mark.parametrize(
    "value", [GITHUB, PRIVATE_KEY, "BLUE&#66;IRD", "BL**UE**BIRD"], ids=range(4)
)
def test_a_secret_is_found_across_the_edge_of_a_window(value, patterns):
    filters = make(patterns=patterns)
    for inside in 0, 1, 3, 6, len(value):
        before = (LINE * 2000)[: WINDOW - inside - 1] + " "
        assert filters.redact(f"{before}{value} {LINE}") == f"{before}{REDACTED} {LINE}"


def test_a_text_with_nothing_to_redact_is_not_copied():
    text = LINE * 5000
    assert make().redact(text) is text
