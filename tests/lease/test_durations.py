import pytest
from hypothesis import given
from hypothesis import strategies as st

from lease_identity.lease.durations import format_age, format_duration, parse_duration
from tests.support.values import seeded


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("500ms", 0.5), ("10s", 10), ("1h30m", 5400), ("1.5h", 5400), ("90", 90), (" .5 ", 0.5)],
)
def test_durations_are_read(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    "text", ["", "s", "-1s", "1d", "10 s", "1h30", "nan", "inf", "1e3", "\u0661s", "9" * 400]
)
def test_other_text_is_not_a_duration(text):
    assert parse_duration(text) is None


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, "0s"), (0.25, "250ms"), (1.5, "1.5s"), (10, "10s"), (90, "1m30s"), (36000, "10h")],
)
def test_durations_are_written(seconds, text):
    assert format_duration(seconds) == text


@seeded
@given(st.integers(0, 2**31 * 1000))
def test_a_written_duration_reads_back(millis):
    assert parse_duration(format_duration(millis / 1000)) == pytest.approx(millis / 1000, abs=1e-6)


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (-3, "0s"),
        (119.9, "119s"),
        (120, "2m"),
        (192, "3m12s"),
        (601, "10m"),
        (3 * 3600 + 60, "3h1m"),
        (47 * 3600, "47h"),
        (50 * 3600, "2d2h"),
        (400 * 86400, "400d"),
        (3000 * 86400, "8y"),
    ],
)
def test_ages_look_like_kubectls(seconds, text):
    assert format_age(seconds) == text
