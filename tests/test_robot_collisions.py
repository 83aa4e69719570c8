"""A robot's links stay apart, by MuJoCo's contacts, and its pinches still close."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from conftest import run
from test_robots import TIPS, hands, urdf  # noqa: F401

from handkb import InputError, Retargeter, RobotHand
from handkb.hand.gestures import gesture
from handkb.robot.collisions import NEAR_M, Collisions
from handkb.robot.linkage import Linkage
from handkb.robot.urdf import read_urdf

robots = pytest.importorskip("robots", reason="needs MuJoCo, of the test extra")
SHAPES = {"1": '<box size="0.02 0.02 0.026"/>', "2": '<cylinder radius="0.01" length="0.026"/>'}


def solid(geometry, xyz="0 0 0.016"):
    return f'<collision><origin xyz="{xyz}"/><geometry>{geometry}</geometry></collision>'


def fleshed(mesh="meshes/tip.stl"):
    """The hand of three digits, with a palm, and with bones that are boxes, cylinders and meshes in millimetres."""
    shapes = SHAPES | {"3": f'<mesh filename="{mesh}" scale="0.001 0.001 0.001"/>'}
    text = re.sub(r'(<link name="\w+([123])")/>', lambda link: f"{link[1]}>{solid(shapes[link[2]])}</link>", urdf())
    palm = solid('<box size="0.02 0.05 0.07"/>', "-0.005 0 0.045")
    return text.replace('<link name="palm"/>', f'<link name="palm">{palm}</link>')


@pytest.fixture
def file(tmp_path):
    (folder := tmp_path / "hand_description/meshes").mkdir(parents=True)
    trimesh.creation.icosphere(2, 11).apply_translation([0, 0, 10]).export(folder / "tip.stl")
    (path := folder.parent / "hand.urdf").write_text(fleshed())
    return path


@pytest.fixture(scope="module")
def take(estimator, hands):  # noqa: F811
    fist = replace(hands["spread"], pose=estimator.rig.within_limits(gesture("fist")).pose)
    return [hand for hand in (hands["spread"], fist, hands["pinch"], hands["spread"]) for _ in range(10)]


def copy(robot, take):
    return [command.positions for command in Retargeter(robot).run((hand, n / 10) for n, hand in enumerate(take))]


def test_links_stay_apart_while_a_pinch_closes_and_the_hand_opens_again(file, take):
    simulated = robots.Simulated(file)
    heedless, avoiding = (copy(RobotHand(file, TIPS, avoid_collisions=on), take) for on in (False, True))
    assert max(simulated.move(positions).overlap_mm() for positions in heedless) > 10
    assert max(simulated.move(positions).overlap_mm() for positions in avoiding) < 1.5
    assert abs(simulated.move(avoiding[29]).gap_mm(*TIPS[:2])) < 1.5
    first, last = (RobotHand(file, TIPS).tips_m(list(avoiding[n].values())) for n in (9, -1))
    assert np.abs(first - last).max() < 0.005


def test_gaps_are_mujocos_and_their_rates_are_their_derivatives(file):
    linkage, simulated, rng = Linkage(read_urdf(file), TIPS), robots.Simulated(file), np.random.default_rng(0)
    collisions, overlaps_mm, misses = Collisions(linkage), [], []
    for positions in rng.uniform(linkage.low, linkage.high, (40, len(linkage.names))):
        gaps, step = collisions.gaps(positions), rng.normal(0, 1e-3, len(positions))
        theirs_mm = simulated.move(dict(zip(linkage.names, positions, strict=True))).overlap_mm()
        overlaps_mm.append([theirs_mm, -1000 * gaps.gaps_m.min(initial=0)])
        changes_m = (collisions.gaps(positions + step).gaps_m - gaps.gaps_m)[gaps.near]
        misses += list(np.abs(changes_m - gaps.rates @ step)[gaps.gaps_m[gaps.near] < NEAR_M / 2])
    assert np.max(overlaps_mm) > 5 and np.abs(np.diff(overlaps_mm)).max() < 0.2
    assert np.quantile(misses, 0.9) < 2e-6  # The changes themselves are about 5e-5 m.


def test_links_that_start_in_each_other_go_no_deeper_and_come_apart(file, take):
    simulated, start = robots.Simulated(file), copy(RobotHand(file, TIPS, avoid_collisions=False), take[20:21])[0]
    live = Retargeter(RobotHand(file, TIPS), start=start)
    overlaps_mm = [simulated.move(live.update(hand, n / 10).positions).overlap_mm() for n, hand in enumerate(take[25:])]
    assert overlaps_mm[0] > 5 and max(overlaps_mm) < overlaps_mm[0] + 0.2 and overlaps_mm[-1] == 0


def test_a_packages_mesh_is_found_and_a_missing_or_damaged_one_is_named(file, take, caplog):
    simulated, usual = robots.Simulated(file), copy(RobotHand(file, TIPS), take[20:21])
    (nested := file.parent / "urdf/hand.urdf").parent.mkdir()
    nested.write_text(fleshed("package://hand_description/meshes/tip.stl"))
    assert copy(RobotHand(nested, TIPS), take[20:21]) == usual and not caplog.text
    (mesh := file.parent / "meshes/tip.stl").write_text("version https://git-lfs.github.com/spec/v1")
    RobotHand(file, TIPS)
    assert "hand.urdf: its mesh 'meshes/tip.stl' cannot be read" in caplog.text
    mesh.unlink()
    rods, heedless = (copy(RobotHand(file, TIPS, avoid_collisions=on), take[10:11])[0] for on in (True, False))
    assert "'meshes/tip.stl' is not found; 3 link(s)" in caplog.text
    assert simulated.move(rods).overlap_mm() < simulated.move(heedless).overlap_mm() - 2


def test_too_many_shapes_or_a_size_that_is_no_number_is_refused(file):
    for shapes, words in (('<box size="1 1"/>', "3 finite numbers"), (None, "the limit is 1,000")):
        more = solid(shapes) if shapes else 1001 * solid('<sphere radius="0.01"/>')
        file.write_text(fleshed().replace('<link name="palm">', f'<link name="palm">{more}'))
        with pytest.raises(InputError, match=f"hand.urdf: .*{words}"):
            RobotHand(file, TIPS)


def test_the_command_avoids_collisions_unless_told_not_to(file, hands, examples, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setattr("handkb.HandEstimator.predict", lambda *_, **__: [hands["pinch"]])
    overlaps_mm = []
    for flags in ((), ["--no-avoid-collisions"]):
        assert run("retarget", examples["pinch"], "--urdf", file, "--tips", *TIPS, "--out", tmp_path, *flags) == 0
        positions = json.loads((tmp_path / "pinch.robot.jsonl").read_text())["positions"]
        overlaps_mm.append(robots.Simulated(file).move(positions).overlap_mm())
    assert overlaps_mm[0] < 1.5 and overlaps_mm[1] > 5
