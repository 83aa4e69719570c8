"""`handkb measure`: extremes, totals, changes, and the report's files."""

import csv
import shutil
from dataclasses import replace
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from conftest import ROOT, run
from measures.set_poses import SET_POSES, Person

from handkb import Tracker
from handkb.estimate.hand import Interval
from handkb.hand.skeleton import ANGLES
from handkb.imaging.video import read_video, video_writer
from handkb.measure.angles import read_angles
from handkb.measure.ranges import TOTAL, measure_hand
from handkb.measure.recording import Recording, Sample
from handkb.measure.report import write_report
from handkb.measure.results import Mark, exceeds_error
from handkb.measure.table import read_report
from handkb.support.errors import InputError

STORED = ROOT / "tests/stored/format-1-8f6ad1d"
LEAST, GREATEST = "least flexion", "greatest flexion"


def samples_of(values_deg, reaches_deg=8.0, marks=0, source="a.mp4"):
    """A clip in which every digit has these flexions: one for each frame, or three."""
    values = np.tile(np.reshape(values_deg, (len(values_deg), -1)), 24)[:, :24, None]
    angles = values + np.outer(np.resize(reaches_deg, len(values)), [0, -1, 1])[:, None]
    angles[:, 15:], marks = np.nan, np.tile(np.resize(marks, (len(values), 1)), 24).astype(np.uint8)
    return [Sample(Path(source), n, n / 30, angles[n], marks[n], np.zeros((21, 2))) for n in range(len(angles))]


def by_name(samples):
    return {(result.part, result.measure): result for result in measure_hand("right hand", samples).results}


def measured(*arguments):
    return by_name(samples_of(*arguments))


def rows_of(table):
    return {(row["joint"], row["measure"]): row for row in csv.DictReader(table.open(encoding="utf-8"))}


def test_stray_frames_make_no_extreme_and_hyperextension_adds_nothing_to_the_total():
    values = np.repeat([-6.0, 70], 20)
    values[[8, 30]] = -40, 120
    results = measured(values)
    assert [results["Ring PIP", each].value for each in (LEAST, GREATEST)] == [(-6, -14, 2), (70, 62, 78)]
    assert [results[digit, TOTAL].value.value for digit in ("Ring", "Thumb")] == [210, 140]
    assert measured(np.repeat([10.0, 70], 20))["Ring", TOTAL].value.value == 180


def test_the_total_is_of_one_fist_and_one_opening():
    """A hook and a shelf bend each joint fully, but never all at once. Nor is any moment quite straight."""
    hook, shelf, openings = (0, 100, 70), (90, 0, 0), [(0, 25, 10), (20, 0, 0)]
    results = measured(np.repeat([openings[0], hook, shelf, openings[1]], 10, 0).astype(float))
    total = results["Index", TOTAL]
    assert [results[f"Index {joint}", GREATEST].value.value for joint in ("MCP", "PIP", "DIP")] == [90, 100, 70]
    assert total.value.value == 170 - 20 and total.moment.frame // 10 == 1 and "a.mp4, 1.0" in total.note
    assert total.value.low == pytest.approx(150 - 8 * 5**0.5)  # Two bends could be less, and three lacks more.


def test_a_poorly_seen_extreme_is_given_with_its_marks_and_so_is_its_total():
    results = measured(np.repeat([0.0, 70], 20), np.repeat([8.0, 40], 20), np.repeat([0, Mark.HIDDEN], 20))
    assert not results["Index PIP", LEAST].marks and results["Index PIP", GREATEST].value == (70, 30, 110)
    assert results["Index PIP", GREATEST].marks.words == results["Index", TOTAL].marks.words == ["wide", "hidden"]


def test_a_clip_that_shows_the_joint_wins_over_one_that_hides_it():
    hidden = samples_of(np.repeat([0.0, 72], 20), marks=Mark.HIDDEN)
    greatest = by_name(hidden + samples_of(np.repeat([0.0, 70], 20), source="b.mp4"))["Index DIP", GREATEST]
    assert (greatest.value.value, greatest.moment.source, greatest.marks.words) == (70, "b.mp4", [])


def test_only_what_nothing_shows_is_not_measurable_and_a_joint_at_rest_is_marked():
    results = measured(np.tile([10, 12, np.nan], (20, 1)))
    assert results["Index MCP", GREATEST].marks.words == ["still"]
    for key, note in ((("Index", TOTAL), "covered"), (("Wrist", LEAST), "forearm is not seen")):
        assert results[key].value is None and results[key].note.startswith("not measurable")
        assert note in results[key].note


def test_the_models_limit_is_marked_and_does_not_end_the_interval(estimator, examples):
    (hand,), pip = estimator.predict(examples["spread"]), 4
    pose, limit = hand.pose.copy(), estimator.rig.low_rad[pip, 0]
    pose[pip, 0], limit_deg = limit, np.degrees(limit)
    angles = hand.angles_deg | {ANGLES[3 * pip]: Interval(limit_deg, limit_deg, limit_deg + 17)}
    angles_deg, marks = read_angles(replace(hand, pose=pose, angles_deg=angles))
    assert marks[pip] & Mark.LIMIT and angles_deg[pip, 1] < limit_deg - 5
    assert not read_angles(hand)[1][3] & Mark.LIMIT


def test_a_fist_from_the_palm_gives_every_total_and_marks_the_tucked_fingertips(data, tmp_path):
    assert run("measure", data / "cases/fist_then_pinch.mp4", "--out", tmp_path) == 0
    rows = rows_of(tmp_path / "fist_then_pinch.rom.csv")
    for finger in ("Index", "Middle", "Ring", "Little"):
        assert 150 < int(rows[finger, TOTAL]["value_deg"]) < 290
        assert ["hidden" in rows[f"{finger} DIP", end]["marks"] for end in (LEAST, GREATEST)] == [False, True]
    assert rows["Forearm", "least supination"]["note"].startswith("not filmed")


def write_clip(path, frames):
    with video_writer(path) as write:
        for frame in frames:
            write(frame)
    return path


@pytest.mark.parametrize("side", ["right", "left"])
def test_the_set_poses_give_the_wrist_the_forearm_and_abduction_with_their_signs(tmp_path, side):
    """The wrist's and the forearm's ends are those that the poses were made with, and lie unevenly about zero."""
    names = "spread", "wrist bend", "wrist wave", "forearm turn"
    clips = {name: Person(4, side).performs(SET_POSES[name]) for name in names}
    *others, level = (write_clip(tmp_path / f"{name}.mp4", clip.frames) for name, clip in clips.items())
    assert run("measure", *others, "--forearm", level, "--side", side, "--out", tmp_path) == 0
    rows, spread_deg = rows_of(tmp_path / "spread.rom.csv"), clips["spread"].angles_deg[[0, -1]]
    for joint, motion, ends_deg in (
        ("Wrist", "flexion", (-65, 70)),
        ("Wrist", "radial deviation", (-35, 20)),
        ("Forearm", "supination", (-70, 85)),
        ("Little MCP", "abduction", spread_deg[:, 18]),
    ):
        ends = [rows[joint, f"{end} {motion}"] for end in ("least", "greatest")]
        values = [float(row["value_deg"]) for row in ends]
        assert values == pytest.approx(ends_deg, abs=0.2 * np.ptp(ends_deg) + 2), motion
        if joint != "Little MCP":
            assert [float(row["time_s"]) > 0.7 for row in ends] == [False, True]
    assert spread_deg[1, 18] > 12


def test_a_second_view_measures_no_less_and_a_wrong_offset_is_marked(data, tmp_path):
    clips = [
        write_clip(tmp_path / name, islice(read_video(data / "media/stereo" / name), 90))
        for name in ("cam0.mp4", "cam1.mp4")
    ]
    assert run("measure", clips[0], "--out", tmp_path / "one") == 0
    assert run("measure", *clips, "--views", "--out", tmp_path / "two") == 0
    one, two = (rows_of(tmp_path / name / "cam0.rom.csv") for name in ("one", "two"))
    given = [key for key, row in one.items() if row["value_deg"]]
    assert len(given) >= 35 and all(two[key]["value_deg"] for key in given)
    assert run("measure", *clips, "--views", "--offset", 1, "--out", tmp_path) == 0
    assert "at the offset of 1 s" in (tmp_path / "cam0.rom.html").read_text("utf-8")
    assert all("doubtful" in row["marks"] for row in rows_of(tmp_path / "cam0.rom.csv").values() if row["value_deg"])
    assert "doubtful" not in two["Index PIP", GREATEST]["marks"]


def test_the_page_tells_of_a_lost_hand_and_leaves_out_a_stray_one(estimator, clip, tmp_path):
    recording = Recording()
    for frame in Tracker(estimator).run(read_video(clip)):
        hands = frame.hands[: frame.number < 14]
        stray = [(9, replace(hand, side="left")) for _, hand in hands if frame.number == 3]
        recording.add_frame(clip, frame._replace(hands=hands + stray))
    results = write_report(tmp_path / "visit", recording, [clip], "default")
    assert len(recording.hands) == 2 and {result.hand for result in results} == {"right hand"}
    assert "clip.mp4 in 16 of its 30 frames" in (tmp_path / "visit.rom.html").read_text("utf-8")


def test_a_name_stays_text_and_another_persons_report_is_refused(examples, tmp_path, capsys):
    name, page = "=Zoë <i>17", tmp_path / "spread.rom.html"
    assert run("measure", examples["spread"], "--name", name, "--date", "2026-06-30", "--out", tmp_path) == 0
    row = rows_of(page.with_suffix(".csv"))["Index PIP", GREATEST]
    assert (row["name"], row["date"], row["usual_deg"]) == (f"'{name}", "2026-06-30", "100")
    assert all(text in page.read_text("utf-8") for text in ("=Zoë &lt;i&gt;17", "2026-06-30", "e-hand.com"))
    again = "measure", examples["spread"], "--against", page, "--out", tmp_path / "july", "--name"
    assert run(*again, "Zoë 18") == 1 and "not of Zoë 18" in capsys.readouterr().err
    assert run(*again, name.upper()) == 0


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
    rows = rows_of(tmp_path / "clip.rom.csv")
    changes = {joint: row["exceeds_error"] for (joint, measure), row in rows.items() if measure == GREATEST}
    assert changes["Index PIP"] == "no" and "yes" in (changes["Ring PIP"], changes["Ring MCP"], changes["Thumb MCP"])


def test_a_file_that_is_no_report_is_named(clip, tmp_path, capsys):
    (tmp_path / "notes.csv").write_text("a,b\n1,2\n")
    assert run("measure", clip, "--against", tmp_path / "notes.csv", "--out", tmp_path) == 1
    assert "notes.csv: not a range-of-motion report" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["cap", "sep", "pandas", "rom_columns"])
def test_a_report_is_read_as_spreadsheets_and_pandas_save_it(data, name):
    angles = read_report(data / f"cases/text/{name}.csv").values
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
