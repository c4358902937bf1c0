import pytest

from gateway.schedule.zones import find_zone

NOW = 1_900_000_000


@pytest.mark.parametrize(
    ("typed", "zone"),
    [
        ("Europe/Oslo", "Europe/Oslo"),
        ("asia/TOKYO", "Asia/Tokyo"),
        (" new york ", "America/New_York"),
        ("America/Los Angeles", "America/Los_Angeles"),
        ("São Paulo", "America/Sao_Paulo"),
        ("port au prince", "America/Port-au-Prince"),
        ("istanbul", "Asia/Istanbul"),
        ("utc", "UTC"),
        ("EST", "America/New_York"),
        ("GMT+2", "Etc/GMT-2"),
        ("-05:00", "Etc/GMT+5"),
    ],
)
def test_a_zone_is_found_however_it_is_typed(typed, zone):
    assert find_zone(typed, NOW) == zone


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("Europe/Berln", "Did you mean Europe/Berlin"),
        ("Tokio", "Did you mean Asia/Tokyo"),
        ("west", "Australia/West or Brazil/West"),
        ("UTC+5:30", "Name a large city"),
        ("UTC+20", "Name a large city"),
        ("../../etc/passwd", "Name a large city"),
        ("x" * 100_000, "Name a large city"),
    ],
    ids=lambda it: it[:20],
)
def test_an_unknown_or_ambiguous_zone_gets_advice(typed, advice):
    with pytest.raises(ValueError, match=advice):
        find_zone(typed, NOW)
