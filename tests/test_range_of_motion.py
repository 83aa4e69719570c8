"""`handkb measure`: extremes, totals, changes, and the report's files."""

import csv
import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from conftest import ROOT, run

from handkb import Tracker
from handkb.estimate.hand import Interval
from handkb.imaging.video import read_video
from handkb.measure.ranges import GREATEST, LEAST, NOT_MEASURABLE, TOTAL, exceeds_error, measure_hand
from handkb.measure.recording import Recording, Sample
from handkb.measure.report import write_report
from handkb.measure.table import read_report
from handkb.support.errors import InputError

STORED = ROOT / "tests/stored/format-1-8f6ad1d"


def measured(values_deg, reaches_deg=8.0):
    """Of a clip in which every digit has these flexions: one for each frame, or three."""
    values = np.tile(np.reshape(values_deg, (len(values_deg), -1)), 15)[:, :15, None]
    angles = values + np.outer(np.resize(reaches_deg, len(values)), [0, -1, 1])[:, None]
    samples = [
        Sample(Path("a.mp4"), n, n / 30, row, np.ones(15, bool), np.zeros((21, 2))) for n, row in enumerate(angles)
    ]
    return {(result.joint, result.measure): result for result in measure_hand("right hand", samples)}


def test_stray_frames_make_no_extreme_and_hyperextension_adds_nothing_to_the_total():
    values = np.repeat([-6.0, 70], 20)
    values[[8, 30]] = -40, 120
    results = measured(values)
    assert [results["Ring PIP", each].angle_deg for each in (LEAST, GREATEST)] == [(-6, -14, 2), (70, 62, 78)]
    assert [results[digit, TOTAL].angle_deg.value for digit in ("Ring", "Thumb")] == [210, 140]
    assert measured(np.repeat([10.0, 70], 20))["Ring", TOTAL].angle_deg.value == 180


def test_the_total_is_of_one_fist_and_one_opening():
    """A hook and a shelf bend each joint fully, but never all at once. Nor is any moment quite straight."""
    hook, shelf, openings = (0, 100, 70), (90, 0, 0), [(0, 25, 10), (20, 0, 0)]
    results = measured(np.repeat([openings[0], hook, shelf, openings[1]], 10, 0).astype(float))
    total = results["Index", TOTAL]
    assert [results[f"Index {joint}", GREATEST].angle_deg.value for joint in ("MCP", "PIP", "DIP")] == [90, 100, 70]
    assert total.angle_deg.value == 170 - 20 and (total.sample.frame // 10, total.opening.frame // 10) == (1, 3)
    assert total.angle_deg.low == pytest.approx(150 - 8 * 5**0.5)  # Two bends could be less, and three lacks more.


def test_an_extreme_that_the_view_hides_is_not_measurable_and_says_how_to_film_it():
    results = measured(np.repeat([0.0, 70], 20), np.repeat([8.0, 40], 20))
    assert results["Index PIP", LEAST].angle_deg.value == 0
    for result in (results["Index PIP", GREATEST], results["Index", TOTAL]):
        assert result.angle_deg is None and result.note.startswith(f"{NOT_MEASURABLE}: film from")


def test_a_change_counts_beyond_both_errors_in_quadrature():
    assert [exceeds_error(Interval(50, 40, 56), Interval(n, n - 8, n + 20)) for n in (59, 61)] == [False, True]


@pytest.fixture(scope="module")
def first(examples, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rom")
    photo = shutil.copy(examples["spread"], folder / "=<b>open.jpg")
    assert run("measure", photo, "--out", folder) == 0
    return folder / "=<b>open.rom.html", folder / "=<b>open.rom.csv"


def test_the_page_stands_alone_and_names_stay_text(first):
    page, rows = first[0].read_text("utf-8"), list(csv.DictReader(first[1].open()))
    assert "not a medical device" in page and "<b>open" not in page and "&lt;b&gt;open" in page
    assert page.count('src="') == page.count('src="data:') > 10
    assert {row["source"] for row in rows if row["value_deg"]} == {"'=<b>open.jpg"}


@pytest.mark.parametrize("kind", [0, 1])
def test_against_marks_the_finger_that_closed_and_not_the_one_that_stayed(first, clip, tmp_path, kind):
    assert run("measure", clip, "--against", first[kind], "--out", tmp_path) == 0
    rows = {(row["joint"], row["measure"]): row for row in csv.DictReader((tmp_path / "clip.rom.csv").open())}
    changes = {joint: row["exceeds_error"] for (joint, measure), row in rows.items() if measure == GREATEST}
    assert changes["Index PIP"] == "no" and "yes" in (changes["Ring PIP"], changes["Ring MCP"], changes["Thumb MCP"])


def test_a_file_that_is_no_report_is_named(clip, tmp_path, capsys):
    (tmp_path / "notes.csv").write_text("a,b\n1,2\n")
    assert run("measure", clip, "--against", tmp_path / "notes.csv", "--out", tmp_path) == 1
    assert "notes.csv: not a range-of-motion report" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["cap", "sep", "pandas", "rom_columns"])
def test_a_report_is_read_as_spreadsheets_and_pandas_save_it(data, name):
    angles = read_report(data / f"cases/text/{name}.csv").angles_deg
    assert len(angles) == 22 and angles["right hand", "thumb cmc", LEAST] == (-26, -30, -18)


HEADER, ROW = "hand,joint,measure,value_deg,low_deg,high_deg\n", "left hand,Ring PIP,least flexion,5,1,9\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER, "no measured value"),
        (HEADER + ROW.replace("Ring", "Rign"), "line 2: handkb measures no"),
        (HEADER + ROW + ROW.replace("5", "6"), "line 3: a second, different value"),
        (HEADER + ROW.replace("5,1,9", "1,2,3,5,9,0"), "line 2 has more cells"),
        ("June\n" + HEADER + ROW.replace("5", "five"), "line 3: .* is not an angle"),
        (HEADER.replace("low", "lo") + ROW, "one column named low_deg"),
    ],
)
def test_a_report_that_cannot_be_compared_with_is_refused_with_the_cause(tmp_path, text, cause):
    (tmp_path / "june.csv").write_text(text)
    with pytest.raises(InputError, match=f"june.csv: .*{cause}"):
        read_report(tmp_path / "june.csv")


def test_a_report_of_the_other_hand_is_an_error(examples, tmp_path, capsys):
    (tmp_path / "june.csv").write_text(HEADER + ROW)
    assert run("measure", examples["spread"], "--against", tmp_path / "june.csv", "--out", tmp_path) == 1
    assert "june.csv: no row matches" in capsys.readouterr().err and not list(tmp_path.rglob("*.rom.*"))


def test_a_cut_clip_gets_no_report(data, tmp_path, capsys):
    assert run("measure", data / "cases/cut_measure/longcut.mp4", "--out", tmp_path) == 1
    assert "cut short" in capsys.readouterr().err and not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["broken.jpg", "absent.jpg"])
def test_one_failed_input_among_several_leaves_no_report(examples, tmp_path, name):
    (tmp_path / "broken.jpg").write_bytes(Path(examples["spread"]).read_bytes()[:300])
    assert run("measure", examples["spread"], tmp_path / name, "--out", tmp_path / "out") == 1
    assert not (tmp_path / "out").exists()


def test_a_second_visit_replaces_the_first_only_with_overwrite(tmp_path, capsys):
    photo, table = shutil.copy(STORED / "spread.jpg", tmp_path / "hand.jpg"), tmp_path / "hand.rom.csv"
    assert [run("measure", photo, "--out", tmp_path) for _ in range(2)] == [0, 0]
    june = table.read_bytes()
    shutil.copy(STORED / "victory.jpg", photo)
    assert run("measure", photo, "--out", tmp_path) == 1 and "--overwrite" in capsys.readouterr().err
    assert run("measure", photo, "--out", tmp_path, "--overwrite", "--against", table) == 1
    assert table.read_bytes() == june
    assert run("measure", photo, "--out", tmp_path, "--overwrite") == 0 and table.read_bytes() != june


@pytest.mark.parametrize(("then", "now"), [(True, True), (True, False), (False, True)])
def test_only_calibrated_reports_claim_90_percent_or_mark_a_change(estimator, tmp_path, then, now):
    earlier = None
    for photo, calibrated in ((STORED / "spread.jpg", then), (STORED / "victory.jpg", now)):
        (hand,), recording = estimator.predict(photo), Recording()
        recording.add_photo(photo, [replace(hand, calibrated=calibrated)])
        write_report(tmp_path / "visit", recording, [photo], "default", earlier)
        earlier, page = read_report(tmp_path / "visit.rom.html"), (tmp_path / "visit.rom.html").read_text("utf-8")
        assert ("90 %" in page) == calibrated
    marks = {row["exceeds_error"] for row in csv.DictReader((tmp_path / "visit.rom.csv").open())} - {""}
    assert marks == ({"yes", "no"} if then and now else {"uncalibrated"})
    assert ('class="changed"' in page) == ("uncalibrated" not in page) == (then and now)


def test_no_smooth_measures_the_frames_as_they_were_read(clip, estimator, tmp_path):
    with patch.object(Recording, "add_frame", autospec=True, side_effect=Recording.add_frame) as added:
        assert run("measure", clip, "--no-smooth", "--out", tmp_path) == 0
    runs = [call.args[2] for call in added.call_args_list], Tracker(estimator, smooth=False).run(read_video(clip))
    np.testing.assert_allclose(*([hand.pose for frame in run for _, hand in frame.hands] for run in runs), atol=1e-6)
