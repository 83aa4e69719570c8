"""`handkb measure`: extremes, totals, changes, and the report's files."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import run

from handkb.estimate.hand import Angle
from handkb.measure.ranges import GREATEST, LEAST, NOT_MEASURABLE, TOTAL, exceeds_error, measure_hand
from handkb.measure.recording import Sample


def measured(values_deg, reaches_deg=8.0):
    """Of a clip in which every joint has these flexions."""
    angles = np.array(values_deg)[:, None] + np.outer(np.resize(reaches_deg, len(values_deg)), [0, -1, 1])
    samples = [
        Sample(Path("a.mp4"), n, n / 30, np.tile(row, (15, 1)), np.ones(15, bool), np.zeros((21, 2)))
        for n, row in enumerate(angles)
    ]
    return {(result.joint, result.measure): result for result in measure_hand("right hand", samples)}


def test_stray_frames_make_no_extreme_and_hyperextension_adds_nothing_to_the_total():
    values = np.repeat([-6.0, 70], 20)
    values[[8, 30]] = -40, 120
    results = measured(values)
    assert [results["Ring PIP", each].angle_deg for each in (LEAST, GREATEST)] == [(-6, -14, 2), (70, 62, 78)]
    assert [results[digit, TOTAL].angle_deg.value for digit in ("Ring", "Thumb")] == [210, 140]
    assert measured(np.repeat([10.0, 70], 20))["Ring", TOTAL].angle_deg.value == 180


def test_an_extreme_that_the_view_hides_is_not_measurable_and_says_how_to_film_it():
    results = measured(np.repeat([0.0, 70], 20), np.repeat([8.0, 40], 20))
    assert results["Index PIP", LEAST].angle_deg.value == 0
    for result in (results["Index PIP", GREATEST], results["Index", TOTAL]):
        assert result.angle_deg is None and result.note.startswith(f"{NOT_MEASURABLE}: film from")


def test_a_change_counts_beyond_both_errors_in_quadrature():
    assert [exceeds_error(Angle(50, 40, 56), Angle(n, n - 8, n + 20)) for n in (59, 61)] == [False, True]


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
