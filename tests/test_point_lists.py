"""Bare lists of keypoints and sets of poses, as other programs save them."""

import json

import numpy as np
import pytest

from handkb import InputError
from handkb.train.data.point_lists import read_point_list
from handkb.train.data.pose_sets import read_pose_set
from handkb.train.evaluation.metrics import aligned_errors_mm

POINTS = np.arange(42).reshape(21, 2) * [3, 2] + [296, 145]


def rows(row, header="", missing=None):
    lines = [row.format(n=n, x=x, y=y) for n, (x, y) in enumerate(POINTS)]
    lines[4] = lines[4] if missing is None else missing
    return "\n".join([header, *lines, ""])


def read(tmp_path, text):
    (tmp_path / "p.csv").write_text(text, "utf-8-sig", newline="\r\n")
    return read_point_list(tmp_path / "p.csv")


@pytest.mark.parametrize(
    "text",
    [
        rows("{x},{y}"),
        rows("{x}\t{y}") + "\t\n\n",
        rows("{y},{x}", "y,x"),
        rows("{y} {x}", "# y x"),
        rows("{n},{x},{y}", ",x,y") + ",,\n",
        rows('joint {n};"{x}";"{y}";0.9', "sep=;\nMy hand\n\nName;X;Y;Score"),
        json.dumps(POINTS.tolist()),
        json.dumps(POINTS.ravel().tolist()),
        json.dumps([{"y": y, "x": x} for x, y in POINTS.tolist()]),
        str(POINTS),
        ";".join(f"{x},{y}" for x, y in POINTS),
    ],
)
def test_a_list_gives_its_points(tmp_path, text):
    np.testing.assert_array_equal(read(tmp_path, text), POINTS)


@pytest.mark.parametrize(
    "text",
    [
        rows("{x},{y}", missing=","),
        rows("{x},{y}", "x,y\n  ", ",") + ",\n",
        rows("{n},{x},{y}", ",x,y", "4,,"),
        rows("{x};{y}", "x;y", "NA;NA"),
        json.dumps([None if n == 4 else point for n, point in enumerate(POINTS.tolist())]),
    ],
)
def test_an_empty_row_is_a_missing_point(tmp_path, text):
    np.testing.assert_array_equal(read(tmp_path, text), np.where(np.arange(21)[:, None] == 4, np.nan, POINTS))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (rows("{x},5;{y},25", "x;y"), "comma in 296,5"),
        (rows("{x},5,{y},25", "x,y"), "4 cells for 2 columns"),
        (rows("{n},{x},{y}"), "row 1 holds 3 numbers.*columns named x and y"),
        (rows("{x},{y}", missing=""), "holds 20 points"),
        (json.dumps(POINTS.T.tolist()), "row 1 holds 21 numbers"),
    ],
)
def test_a_list_that_could_be_misread_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"p.csv: .*{cause}"):
        read(tmp_path, text)


def test_mediapipes_poses_come_nearer_to_the_true_ones(data, tmp_path):
    theirs_m, true_m = (
        np.load(data / f"eval/freihand_validation/{name}.npz")["joints_m"] for name in ("mediapipe", "truth")
    )
    found = np.isfinite(theirs_m).all((1, 2))
    np.savez(tmp_path / "theirs.npz", joints_m=theirs_m[found])
    np.savez(tmp_path / "true.npz", joints_m=true_m[found])
    true, named, unnamed = (
        read_pose_set(tmp_path / n, 999) for n in ("true.npz:mano", "theirs.npz:mediapipe", "theirs.npz")
    )
    assert aligned_errors_mm(named, true).mean() < aligned_errors_mm(unnamed, true).mean() - 1
    np.savez(tmp_path / "mm.npz", joints_m=1000 * true_m)
    with pytest.raises(InputError, match="mm.npz: .*no hand in metres"):
        read_pose_set(tmp_path / "mm.npz", 10)
