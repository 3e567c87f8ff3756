import pytest

from queuescaler.resource import durations


@pytest.mark.parametrize(("text", "seconds"), [("90s", 90), ("1m30s", 90), ("2h", 7200), ("1.5m", 90), ("250ms", 0.25)])
def test_parse(text, seconds):
    assert durations.parse(text) == seconds


@pytest.mark.parametrize("text", ["", "60", "1d", "-5s", "5s\n", "1 m", "soon"])
def test_what_is_no_duration(text):
    with pytest.raises(ValueError, match="such as 90s"):
        durations.parse(text)


@pytest.mark.parametrize(
    ("seconds", "text"), [(0, "0s"), (0.25, "250ms"), (59.6, "1m"), (90, "1m30s"), (900.4, "15m"), (7380, "2h3m")]
)
def test_show(seconds, text):
    assert durations.show(seconds) == text
