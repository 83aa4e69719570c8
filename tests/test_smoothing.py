"""The filter and the clock, on made-up series whose truth is known."""

import time

import numpy as np
import pytest

from handkb import InputError
from handkb.track.clock import Clock
from handkb.track.smoothing import Reading, Smoother

BOUND_DEG, NOISE_DEG = 12.0, 0.5


def smoothed(values, times_s, hindsight, bound=BOUND_DEG):
    smoother = Smoother(hindsight)
    rows = [smoother.add(Reading(v, np.full(len(v), bound)), t) for v, t in zip(values, times_s, strict=True)]
    return np.array(rows)


def noisy(truth, sigma=NOISE_DEG):
    return truth[:, None] + np.random.default_rng(0).normal(0, sigma, (len(truth), 20))


def times(rate, uneven, count=150):
    """Uneven ones come early and late, and every seventh frame is dropped."""
    even = np.arange(count) / rate
    return np.delete(even + np.random.default_rng(1).uniform(0, 0.6 / rate, count), np.s_[::7]) if uneven else even


@pytest.mark.parametrize("uneven", [False, True])
@pytest.mark.parametrize(("rate", "hertz"), [(6, 2), (15, 5), (15, 7), (30, 1), (30, 5), (30, 8), (60, 8), (240, 8)])
def test_a_tremor_is_kept_at_any_frame_rate(rate, hertz, uneven):
    phases = 2 * np.pi * hertz * (times_s := times(rate, uneven))
    waves = np.column_stack([np.sin(phases), np.cos(phases)])
    for hindsight, least in ((True, 0.8 if uneven else 0.85), (False, 0.8)):
        result = smoothed(noisy(4 * waves[:, 0]), times_s, hindsight)
        assert least < np.hypot(*np.linalg.lstsq(waves, result.mean(1))[0]) / 4 < 1.1


@pytest.mark.parametrize("uneven", [False, True])
@pytest.mark.parametrize("sigma", [0.02, NOISE_DEG])
def test_the_error_falls_whatever_the_noise_and_hindsight_lowers_it_more(sigma, uneven):
    truth = 6 * sigma * np.sin(times_s := times(30, uneven))
    live, both = (np.std(smoothed(noisy(truth, sigma), times_s, h) - truth[:, None]) for h in (False, True))
    assert both < 0.45 * sigma and both < 0.75 * live and live < 0.9 * sigma


def test_a_jump_stays_sharp_and_does_not_ripple():
    truth = np.repeat([0.0, 60.0], 40)
    errors = np.abs(smoothed(noisy(truth), np.arange(80) / 30, True).mean(1) - truth)
    assert errors.max() < 1.5 and np.delete(errors, np.s_[36:44]).max() < 0.3


def test_a_flicker_is_noise_only_where_the_error_bars_are_wide():
    sure, unsure = (smoothed(noisy(np.zeros(60), 5), np.arange(60) / 30, True, bound).std() for bound in (3, 80))
    assert sure > 4.5 and unsure < 2.5


@pytest.mark.parametrize("hindsight", [False, True])
@pytest.mark.parametrize("count", [1, 2, 3, 4, 5, 9, 17])
def test_a_short_track_that_never_moves_stays_where_it_is(count, hindsight):
    np.testing.assert_allclose(smoothed(np.full((count, 2), 7.0), np.arange(count) / 30, hindsight), 7)


def advance(times_s, check_unit=True):
    clock = Clock(check_unit)
    for time_s in times_s:
        clock.advance(time_s)


@pytest.mark.parametrize("whole", [float, int])
@pytest.mark.parametrize(("unit", "count"), [("milli", 1e3), ("micro", 1e6), ("nano", 1e9)])
@pytest.mark.parametrize("rate", [6, 10, 15, 24, 25, 29.97, 50, 60, 120])
def test_times_in_a_smaller_unit_are_refused_with_its_name(rate, unit, count, whole):
    stamps = [whole(count * (5000 + n / rate)) for n in range(4)]
    with pytest.raises(InputError, match=f"as {unit}seconds would: divide it by {count:,.0f}\\."):
        advance(stamps)
    advance(stamps, check_unit=False)


@pytest.mark.parametrize("steps_s", [[1] * 5, [2.5] * 5, [10] * 5, [30.02] * 5, [3600] * 5, [33, 0.03, 40, 41, 33]])
def test_time_lapses_and_pauses_are_believed_but_must_be_in_order(steps_s):
    advance(times_s := np.cumsum([0, *steps_s]))
    with pytest.raises(InputError, match="must grow"):
        advance(times_s[::-1])


def test_long_steps_are_believed_if_they_really_took_that_long(monkeypatch):
    with pytest.raises(InputError, match="milliseconds"):
        advance([0, 33, 67, 100])
    monkeypatch.setattr(time, "monotonic", iter([0, 33, 67, 100]).__next__)
    advance([0, 33, 67, 100])
    monkeypatch.undo()
