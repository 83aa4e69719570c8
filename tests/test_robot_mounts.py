"""A robot's hand is found from its fingertips, whatever it is mounted on, and only its joints are commanded."""

import numpy as np
import pytest

from handkb import InputError, RobotHand
from handkb.hand.gestures import gesture
from handkb.hand.rig import OpenRig

pytest.importorskip("dex_retargeting", reason="needs the robots extra: Python 3.11 or 3.12, and not Windows")
DIGITS = {"thumb": 0.07, "index": 0.03, "middle": 0.01, "ring": -0.01, "pinky": -0.03}


def joint(name, parent, kind="revolute", xyz="0 0 0", rpy="0 0 0", axis="0 1 0", limits=(0, 1.6), more=""):
    """The joint, and its child link of the same name."""
    return (
        f'<link name="{name}"/><joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{name}"/>'
        f'<origin xyz="{xyz}" rpy="{rpy}"/><axis xyz="{axis}"/>'
        f'<limit lower="{limits[0]}" upper="{limits[1]}" velocity="5" effort="1"/>{more}</joint>'
    )


def hand(palm="root", prefix="", side=1, shift=0.0, mimic=None):
    """Five digits of two joints, which point along z and curl towards x."""
    parts = []
    for digit, y in DIGITS.items():
        name, z = prefix + digit, shift + (0.03 if digit == "thumb" else 0.1)
        more = f'<mimic joint="{name}_1" {mimic}/>' if mimic else ""
        parts += [
            joint(f"{name}_1", palm, xyz=f"0 {side * y} {z}"),
            joint(f"{name}_2", f"{name}_1", xyz="0 0 0.05", more=more),
            joint(f"{name}_tip", f"{name}_2", "fixed", "0 0 0.05"),
        ]
    return "".join(parts)


def tips(prefix):
    return [f"{prefix}{digit}_tip" for digit in DIGITS]


@pytest.fixture
def write(tmp_path):
    def written(parts):
        (tmp_path / "robot.urdf").write_text(f'<robot name="r"><link name="root"/>{parts}</robot>')
        return tmp_path / "robot.urdf"

    return written


def poses(robot):
    """The positions for a spread hand and for a fist."""
    rig = OpenRig()
    skeletons = [rig.within_limits(gesture(name)) for name in ("spread", "fist")]
    return np.array([[robot.solve(skeleton, rig) for _ in range(3)][-1] for skeleton in skeletons])


ARM = joint("base", "root", "continuous") + joint("elbow", "base", xyz="0.1 0 0.5", rpy="1 2 3", limits=(-3, 3))
TWO = joint("r", "root", "fixed", "0 -0.3 0") + joint("l", "root", "fixed", "0 0.3 0")
MOUNTS = {
    "turned": (joint("palm", "root", "fixed", "1 2 3", "0.4 -2 1") + hand("palm"), ()),
    "known_on_an_arm": (ARM + hand("elbow"), ()),
    "on_an_arm": (ARM + hand("elbow", "k_"), tips("k_")),
    "origin_at_the_knuckles": (hand(shift=-0.1), ()),
    "left": (hand(side=-1), ()),
    "one_of_two": (TWO + hand("r", "r_") + hand("l", "l_", -1, mimic='multiplier="1"'), tips("r_")),
}


@pytest.mark.parametrize("mount", MOUNTS)
def test_a_mounted_hand_gets_the_commands_of_the_hand_alone(write, mount):
    alone, (parts, named) = poses(RobotHand(write(hand()))), MOUNTS[mount]
    robot = RobotHand(write(parts), named)
    assert robot.joint_names == [tip.replace("tip", n) for tip in named or tips("") for n in "12"]
    assert np.allclose(poses(robot), alone, atol=0.01)
    assert alone[0, 2:].max() < 0.3 and alone[1, 2:].min() > 1


def test_the_kinematics_are_pinocchios(write):
    import pinocchio

    file = write(hand().replace('rpy="0 0 0"', 'rpy="0.1 -0.2 0.3"'))
    robot, model = RobotHand(file), pinocchio.buildModelFromUrdf(str(file))
    positions, state = np.random.default_rng(0).uniform(0, 1.6, 10), model.createData()
    pinocchio.framesForwardKinematics(model, state, positions[list(map(robot.joint_names.index, model.names[1:]))])
    theirs = [state.oMf[model.getFrameId(tip, pinocchio.BODY)].translation for tip in robot.tips]
    assert np.allclose(robot.tips_m(positions), theirs)


def test_mimic_joints_keep_their_limits_and_speeds(write):
    robot = RobotHand(write(hand(mimic='multiplier="1.5" offset="0.3"')))
    assert 1.5 * poses(robot).max() + 0.3 == pytest.approx(1.6) and np.allclose(1.5 * robot.speeds, 5)
    chained = joint("linked", "index_1", limits=(-1.2, 0), more='<mimic joint="index_2" multiplier="-2"/>')
    assert RobotHand(write(hand(mimic='multiplier="1.5"') + chained)).high[1] == pytest.approx(0.4)


def test_a_mimic_joints_limits_of_the_wrong_sign_bound_it_by_their_size(write, caplog):
    slip = joint("linked", "root", limits=(-0.5, 0), more='<mimic joint="index_1"/>')
    assert RobotHand(write(hand() + slip)).high[2] == 0.5 and "'linked' differ in sign" in caplog.text


@pytest.mark.parametrize(
    "second",
    [
        joint("b", "elbow", "prismatic", "0 -0.002 0", axis="0 -1 0", limits=(0, 0.04), more='<mimic joint="a"/>'),
        joint("b", "elbow", "prismatic", "0 -0.002 0", limits=(-0.04, 0)),
        joint("b", "elbow", "fixed", "0 -0.042 0"),
    ],
    ids=["coupled", "independent", "fixed"],
)
def test_a_gripper_opens_for_a_spread_hand_and_closes_for_a_fist(write, second):
    robot = RobotHand(write(ARM + joint("a", "elbow", "prismatic", "0 0.002 0", limits=(0, 0.04)) + second), "ab")
    spread, fist = np.abs(poses(robot))
    assert np.allclose(spread, 0.04) and fist.max() < 0.01 and set(robot.joint_names) <= {"a", "b"}


@pytest.mark.parametrize(
    ("parts", "named", "wrist", "words"),
    [
        (MOUNTS["one_of_two"][0], ["r_thumb_tip", "l_index_tip"], None, "too far for one hand"),
        (ARM + hand("elbow"), (), "root", "the joint 'base' lies between"),
        (ARM + hand("elbow"), ["base", "index_tip"], None, "no joint moves the link 'base'"),
        (hand(mimic='offset="2"'), (), None, "'thumb_2' has the limits 0 to 1.6"),
        (hand().replace("</joint>", '<mimic joint="gone"/></joint>', 1), (), None, "mimics 'gone'"),
        (hand().replace('lower="0"', 'lower="-1.6"'), (), None, "which way 'index_tip' curls"),
    ],
    ids=["two hands", "wrist", "arm", "no room", "no leader", "no way"],
)
def test_a_hand_that_cannot_be_found_is_refused(write, parts, named, wrist, words):
    with pytest.raises(InputError, match=f"robot.urdf.*{words}"):
        RobotHand(write(parts), named, wrist)


def test_the_recorded_cases(data):
    def case(name, *named):
        return poses(RobotHand(data / f"cases/urdfs/{name}.urdf", *named))

    upright = case("upright")
    for name in ("mounted_downwards", "mounted_sideways", "dollar_in_comment"):
        assert np.allclose(case(name), upright, atol=0.01)
    for name in ("on_an_arm", "root_at_knuckles"):
        assert np.allclose(case(name, tips("k_")), upright, atol=0.01)
    for coupled in (case("two_hands", tips("r_")), case("continuous_follower")):
        assert coupled.shape == (2, 5) and coupled[0, 1:].max() < 0.3 and coupled[1, 1:].min() > 1
    assert case("gripper", ["jaw_a", "jaw_b"])[0] == pytest.approx(0.04)
    assert 1.5 * case("follower_limit").max() + 0.3 == pytest.approx(1.6)
    assert len(RobotHand(data / "cases/text/comment_dollar.urdf", tips("")[:3]).joint_names) == 12
