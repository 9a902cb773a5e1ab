import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from traintender.trainings.disk_forecast import HOUR, Demand, growth_per_second, severity_of, with_reading

GB = 10**9
SAVE = Demand(10 * GB, 10 * GB, 10 * GB)


def every(minutes, hours, free):
    return [(60.0 * at, int(free(at))) for at in range(0, int(60 * hours) + 1, minutes)]


def per_hour(readings, demand=SAVE):
    growth = growth_per_second(readings, demand)
    return growth and growth * HOUR / GB


def test_steady_growth_is_measured_and_warns_a_day_ahead():
    def severity(start):
        readings = every(5, 6, lambda at: (start - at / 12) * GB)
        assert per_hour(readings) == pytest.approx(5)
        return severity_of(readings, 1000 * GB, SAVE, growth_per_second(readings, SAVE), None)

    assert (severity(30 + 121), severity(30 + 119)) == (None, "warning")


@pytest.mark.parametrize("period", [10, 60, 240])
def test_checkpoints_that_pile_up_give_their_mean_rate(period):
    readings = every(5, 30, lambda at: (5000 - at // period * 10) * GB)
    assert per_hour(readings) == pytest.approx(10 * 60 / period, rel=0.1)


@given(period=st.integers(20, 600), writing=st.integers(1, 14), phase=st.integers(0, 600), hours=st.integers(3, 30))
def test_rotation_is_no_growth_and_no_shortage_even_while_a_save_is_written(period, writing, phase, hours):
    def free(at):
        since = (at + phase) % period
        return (12 - (10 * since / writing if since <= writing else 0)) * GB

    readings = every(1, hours, free)
    assert per_hour(readings) == 0
    assert severity_of(readings, 100 * GB, SAVE, 0, None) is None


def test_one_large_copy_and_a_regular_clean_up_are_no_growth():
    assert per_hour(every(5, 10, lambda at: (900 if at < 500 else 100) * GB)) == 0
    assert per_hour(every(5, 47, lambda at: (400 - at % 360) * GB)) == 0


@pytest.mark.parametrize("hours", [3, 7, 13, 40])
def test_other_peoples_passing_files_are_no_growth_and_hide_none(hours):
    noise = random.Random(hours)
    assert per_hour(every(5, hours, lambda at: noise.gauss(300, 20) * GB)) == 0
    assert per_hour(every(5, hours, lambda at: noise.gauss(9000 - 2 * at, 5) * GB)) == pytest.approx(120, rel=0.1)


@pytest.mark.parametrize("minutes", [5, 60])
def test_a_noisy_disk_shows_no_growth_at_any_reading_of_its_first_hours(minutes):
    for seed in range(20):
        noise = random.Random(seed)
        readings = every(minutes, 4, lambda at, noise=noise: noise.gauss(300, 20) * GB)
        assert {per_hour(readings[:count]) for count in range(1, len(readings))} <= {None, 0}


def test_readings_that_are_far_apart_give_the_growth_after_half_a_day():
    assert per_hour(every(240, 8, lambda at: (5000 - at) * GB)) is None
    assert per_hour(every(240, 12, lambda at: (5000 - at) * GB)) == pytest.approx(60)


@pytest.mark.parametrize(("period", "hours_after"), [(5, 2.5), (240, 8.5)])
def test_growth_ends_soon_after_the_last_save_although_logs_grow_on(period, hours_after):
    def free(at):
        return (5000 - min(max(at - 600, 0), 1200) // period * period - at / 1000) * GB

    assert per_hour(every(5, 30 + 0.9 * period / 60, free)) > 30
    assert [per_hour(every(5, hours, free)) for hours in (30 + hours_after, 42, 47)] == [0, 0, 0]


def test_a_sudden_runaway_shows_within_the_hour():
    assert per_hour(every(5, 40, lambda at: (5000 - at / 60 - max(at - 39 * 60, 0) * 5) * GB)) == pytest.approx(301)


def test_a_few_minutes_count_only_if_they_took_a_real_share_of_the_room():
    assert per_hour(every(1, 0.1, lambda at: (9000 - 5 * at) * GB)) is None
    assert per_hour(every(1, 0.1, lambda at: (80 - 5 * at) * GB)) == pytest.approx(300)
    assert per_hour([(0, 100 * GB), (60, GB)]) is None


def test_old_readings_are_thinned_without_losing_the_peak_and_a_clock_may_go_back():
    readings = []
    for reading in every(1, 3, lambda at: 7 if at == 33 else 100):
        readings = with_reading(readings, reading)
    assert len(readings) < 65
    assert (33 * 60, 7) in readings
    assert readings == sorted(readings)
    assert with_reading(readings, (30, 5)) == [(0, 100), (30, 5)]
    assert with_reading(readings, (52 * HOUR, 5)) == [(52 * HOUR, 5)]
