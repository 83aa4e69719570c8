"""`handkb measure --test tapping` and `--test tremor`: on made signals, on real clips, and their refusals."""

import csv
from pathlib import Path

import numpy as np
import pytest
from conftest import run

from handkb.estimate.hand import Interval
from handkb.imaging.video import Frame, video_writer
from handkb.measure.recording import Sample
from handkb.measure.tapping import measure_tapping
from handkb.measure.tremor import measure_tremor

BLANK = Sample(Path("a.mp4"), 0, 0.0, np.zeros((24, 3)), np.zeros(24, np.uint8), np.zeros((21, 2)))
FAN_PX = np.vstack([[0, 0], *(np.outer([80, 120, 150, 180], [np.sin(a), -np.cos(a)]) for a in np.arange(-2, 3) / 4)])


def values_of(measured):
    return {result.measure: result.value and result.value.value for result in measured.results}


def tapped(periods_s, openings_mm=80.0, rate=30, misread=(), lost_s=(0, 0)):
    """It starts open, and closes once more than there are periods. Each opening is the one before a tap."""
    touches_s = np.cumsum([-0.2, 0.4, *periods_s, 0.4])
    times_s = np.arange(0, touches_s[-1] - 0.2, 1 / rate)
    phases = np.interp(times_s, touches_s, np.arange(len(touches_s)))
    gaps_mm = np.resize(openings_mm, len(touches_s))[phases.astype(int)] * np.sin(np.pi * phases) ** 2
    gaps_mm = (gaps_mm + np.random.default_rng(0).normal(0, 1, len(times_s))).clip(0)
    gaps_mm[list(misread)] += 25
    samples = [
        BLANK._replace(frame=n, time_s=time_s, pinch_mm=Interval(gap_mm, 0, gap_mm + 20))
        for n, (time_s, gap_mm) in enumerate(zip(times_s, gaps_mm, strict=True))
        if not lost_s[0] < time_s < lost_s[1]
    ]
    return measure_tapping("left hand", samples)


@pytest.mark.parametrize(("hertz", "rate"), [(1.0, 30), (3.3, 15), (3.3, 30), (6.1, 30), (6.1, 120)])
def test_even_taps_give_their_count_rate_and_amplitude(hertz, rate):
    values = values_of(tapped([1 / hertz] * 14, rate=rate))
    assert (values["taps"], values["hesitations"]) == (15, 0) and values["rate"] == pytest.approx(hertz, rel=0.02)
    assert values["amplitude"] == pytest.approx(80, rel=0.12) and abs(values["decrement"]) < 10


def test_fading_taps_are_all_counted_and_give_their_decrement():
    values = values_of(tapped([0.4] * 11, np.linspace(90, 27, 12)))
    assert values["taps"] == 12 and values["decrement"] == pytest.approx(70, abs=4)


def test_one_misread_frame_in_a_touch_is_no_tap():
    assert values_of(tapped([0.5] * 9, misread=[21, 66]))["taps"] == 10


def test_taps_that_are_smaller_than_the_gaps_error_are_marked():
    assert [tapped([0.4] * 9, opening_mm).results[0].marks.words for opening_mm in (14.0, 30.0)] == [["doubtful"], []]


def test_a_pause_is_a_hesitation_and_slowing_down_is_none():
    paused = tapped([0.3] * 4 + [0.7] + [0.3] * 5 + [1.5] + [0.3] * 2)
    assert [paused.taps.index(tap) for tap in paused.hesitant] == [5, 11] and values_of(paused)["hesitations"] == 2
    assert values_of(tapped(np.linspace(0.25, 0.6, 14)))["hesitations"] == 0


def test_a_lost_hand_is_no_hesitation_and_the_count_says_so():
    lost = tapped([0.4] * 14, lost_s=(2.0, 3.2))
    assert values_of(lost)["hesitations"] == 0 and values_of(lost)["rate"] == pytest.approx(2.5, rel=0.02)
    assert values_of(lost)["taps"] == 12 and "not seen for 1.2 s" in lost.results[0].note


def test_noise_is_no_tap_and_covered_fingers_or_too_fast_taps_give_no_count():
    assert values_of(tapped([0.4] * 9, 0.0)) == dict.fromkeys(values_of(tapped([]))) | {"taps": 0}
    covered = measure_tapping("left hand", [BLANK._replace(frame=n, time_s=n / 30) for n in range(60)])
    for measured, cause in ((covered, "covered"), (tapped([1 / 6.1] * 20, rate=15), "higher rate")):
        assert measured.results[0].value is None and cause in measured.results[0].note


def shaken(hertz, swing_mm, times_s, sway_mm=0.0):
    """A hand at two pixels a millimetre, which shakes along a slanted line and sways slowly."""
    along_mm = swing_mm / 2 * np.sin(2 * np.pi * hertz * times_s) + sway_mm * np.sin(2 * np.pi * 0.4 * times_s)
    points_px = 2 * (FAN_PX + along_mm[:, None, None] * [0.6, 0.8])
    points_px += np.random.default_rng(0).normal(0, 1, points_px.shape)
    samples = [
        BLANK._replace(frame=n, time_s=times_s[n], keypoints_px=points_px[n], mm_per_px=0.5)
        for n in range(len(times_s))
    ]
    return measure_tremor("left hand", samples)


@pytest.mark.parametrize("hertz", [2.8, 4.7, 8.3, 11.5])
@pytest.mark.parametrize("uneven", [False, True])
def test_a_tremor_is_found_under_a_wider_sway_and_with_dropped_frames(hertz, uneven):
    times_s = np.delete(np.arange(240) / 30, np.arange(5, 240, 17) if uneven else [])
    values = values_of(shaken(hertz, 6, times_s, sway_mm=30))
    assert values["frequency"] == pytest.approx(hertz, abs=0.1) and values["amplitude"] == pytest.approx(6, rel=0.1)


@pytest.mark.parametrize("sway_mm", [0, 50])
def test_noise_and_slow_motion_are_no_tremor(sway_mm):
    frequency, amplitude, *_ = shaken(5, 0, np.arange(240) / 30, sway_mm).results
    assert frequency.value is None and frequency.note.startswith("no tremor")
    assert amplitude.value.low == 0 and amplitude.value.value < 1.5


def test_a_glimpse_gives_no_tremor_figures():
    assert all(each.value is None and "in view for 2 s" in each.note for each in shaken(5, 9, np.arange(40) / 30)[0])


def table(path):
    return {row["measure"]: row for row in csv.DictReader(path.open(encoding="utf-8"))}


@pytest.fixture(scope="module")
def june(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("june")
    assert run("measure", data / "cases/motion/tapping_30fps.mp4", "--test", "tapping", "--out", folder) == 0
    return folder / "tapping_30fps.tapping.html"


def test_every_real_tap_is_counted_and_compared(data, june, tmp_path):
    """The slower clip closes 23 times. Not every touch falls on a frame."""
    clip = data / "cases/motion/tapping_15fps.mp4"
    assert run("measure", clip, "--test", "tapping", "--against", june, "--out", tmp_path) == 0
    rows = table(tmp_path / "tapping_15fps.tapping.csv")
    assert [rows["taps"][name] for name in ("earlier", "value", "change", "exceeds_error")] == ["13", "23", "10", ""]
    assert [float(rows["amplitude"][name]) for name in ("earlier", "value")] == pytest.approx([85, 89], rel=0.15)
    assert rows["rate"]["exceeds_error"] == "no" and june.read_text("utf-8").count("<svg") == 3


def test_a_made_tremor_is_measured_and_a_change_is_marked(data, tmp_path):
    earlier = tmp_path / "june.csv"
    earlier.write_text("hand;test;measure;value;low;high\nleft hand;tremor;frequency;6,5;6,4;6,6\n")
    clip = data / "cases/motion/tremor_5hz.mp4"
    assert run("measure", clip, "--test", "tremor", "--against", earlier, "--out", tmp_path) == 0
    rows = table(tmp_path / "tremor_5hz.tremor.csv")
    assert float(rows["frequency"]["value"]) == pytest.approx(5, abs=0.2)
    assert float(rows["turn"]["value"]) == pytest.approx(8, rel=0.15)
    assert (rows["frequency"]["earlier"], rows["frequency"]["exceeds_error"]) == ("6.5", "yes")
    assert (tmp_path / "tremor_5hz.tremor.html").read_text("utf-8").count("<svg") == 2


def test_a_report_of_another_test_is_refused(june, clip, tmp_path, capsys):
    assert run("measure", clip, "--against", june, "--out", tmp_path) == 1
    assert "a report of --test tapping, not of --test rom" in capsys.readouterr().err


@pytest.mark.parametrize(("test", "rate", "needed"), [("tapping", 10, 15), ("tremor", 15, 25)])
def test_a_low_frame_rate_is_refused(tmp_path, capsys, test, rate, needed):
    with video_writer(slow := tmp_path / "slow.mp4") as write:
        for number in range(20):
            write(Frame(np.zeros((64, 64, 3), np.uint8), number / rate))
    assert run("measure", slow, "--test", test, "--out", tmp_path / "out") == 1 and not (tmp_path / "out").exists()
    assert f"slow.mp4: has {rate} frames a second, and the {test} test needs {needed}" in capsys.readouterr().err


def test_a_timed_test_takes_one_clip(examples, clip, tmp_path, capsys):
    assert run("measure", examples["spread"], "--test", "tremor", "--out", tmp_path) == 1
    assert "needs a clip" in capsys.readouterr().err
    assert run("measure", clip, clip, "--test", "tapping", "--out", tmp_path) == 2
