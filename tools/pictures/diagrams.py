"""The hand model, with the names of its joints, axes and angles."""

import io

import numpy as np
import PIL.Image
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Wedge

from handkb import BONES, HandMesh
from handkb.hand.gestures import gesture
from handkb.hand.skeleton import ANGLES, FINGERS, KEYPOINTS
from handkb.imaging.raster import Light, draw_mesh, shade, vertex_normals
from pictures.sheets import LENS, SIZE_PX, staged

SKIN, INK, ACCENT = (244, 212, 192), "#1f3a5f", "#d55e00"
AXIS_COLOURS = ("#d55e00", "#009e73", "#0072b2")


def as_picture(figure: Figure) -> PIL.Image.Image:
    figure.savefig(file := io.BytesIO(), dpi=110, format="png")
    return PIL.Image.open(file).convert("RGB")


def _panels(*titles: str, height_in: float) -> tuple[Figure, list[Axes]]:
    figure = Figure((12, height_in), layout="constrained")
    panels = [figure.add_subplot(1, len(titles), number + 1) for number in range(len(titles))]
    for axes, title in zip(panels, titles, strict=True):
        axes.set_title(title, fontsize=15)
        axes.set_axis_off()
    return figure, panels


def _show(axes: Axes, hand: HandMesh) -> np.ndarray:
    """Draw the skin, and return the joints' pixels."""
    skin = np.tile(SKIN, (len(hand.vertices_m), 1))
    colours = shade(skin, vertex_normals(hand.vertices_m, hand.faces), Light(ambient=0.6, diffuse=0.42, specular=0))
    paper = np.full((SIZE_PX, SIZE_PX, 3), 255, np.uint8)
    axes.imshow(draw_mesh(paper, LENS.project(hand.vertices_m), hand.vertices_m[:, 2], hand.faces, colours))
    axes.set_autoscale_on(False)
    return np.asarray(LENS.project(hand.joints_m))


def _frame(axes: Axes, origin_px: np.ndarray, name: str) -> None:
    """Axes that lie as the camera's do."""
    for step, axis, colour in zip(((70, 0), (0, 70)), "xy", AXIS_COLOURS, strict=False):
        style = {"arrowstyle": "-|>", "color": colour, "linewidth": 2.5, "shrinkA": 0, "shrinkB": 0}
        end_px = tuple(origin_px + step)
        axes.annotate("", end_px, tuple(origin_px), arrowprops=style, annotation_clip=False)
        axes.annotate(
            axis,
            tuple(origin_px + 1.18 * np.array(step)),
            annotation_clip=False,
            color=colour,
            fontsize=15,
            ha="center",
            va="center",
        )
    axes.plot(
        *origin_px, "o", color=AXIS_COLOURS[2], markerfacecolor="white", markersize=13, markeredgewidth=2, zorder=5
    )
    axes.plot(*origin_px, "x", color=AXIS_COLOURS[2], markersize=8, markeredgewidth=2, zorder=6)
    axes.annotate("z, away", tuple(origin_px + [14, 32]), annotation_clip=False, color=AXIS_COLOURS[2], fontsize=13)
    axes.annotate(name, tuple(origin_px + [-8, -20]), annotation_clip=False, fontsize=14)


def joints() -> PIL.Image.Image:
    figure, (numbers, frames) = _panels("The 21 joints of a right hand", "The axes", height_in=6.4)
    hand = staged(gesture("spread"))
    points_px = _show(numbers, hand)
    numbers.plot(*points_px[np.array(BONES)].T, color=INK, linewidth=1.5)
    for number, (x, y) in enumerate(points_px):
        dot = {"boxstyle": "circle,pad=0.2", "color": INK}
        numbers.text(x, y, f"{number:^2}", color="white", fontsize=11, ha="center", va="center", bbox=dot)
    for number, finger in enumerate(FINGERS):
        numbers.annotate(
            finger, tuple(points_px[4 * number + 4] - [0, 28]), annotation_clip=False, fontsize=14, ha="center"
        )
    for number in (0, 1, 2, 3, 5, 6, 7, 8):
        name = KEYPOINTS[number].rpartition("_")[2]
        numbers.annotate(
            name,
            tuple(points_px[number] + ([8, 36] if number < 4 else [28, 8])),
            annotation_clip=False,
            color="#8a3500",
            fontsize=14,
        )
    _frame(frames, _show(frames, hand)[0], "The wrist's")
    _frame(frames, np.array([20.0, 45.0]), "The camera's")
    for axes in (numbers, frames):
        axes.set_ylim(SIZE_PX + 35, -10)
    return as_picture(figure)


def _mark(axes: Axes, joint_px: np.ndarray, zero_px: np.ndarray, bone_px: np.ndarray, text: str) -> None:
    """Shade the angle at a joint, from the direction of its zero to that of the bone."""
    zero, bone = (step / np.linalg.norm(step) for step in (zero_px, bone_px))
    start_deg, turn_deg = np.angle(complex(*zero), True), np.angle(complex(*bone) / complex(*zero), True)
    axes.add_patch(Wedge(tuple(joint_px), 42, *sorted([start_deg, start_deg + turn_deg]), color=ACCENT, alpha=0.55))
    axes.plot(*np.array([joint_px, joint_px + 70 * zero]).T, "--", color=INK, linewidth=1.2)
    label = {"boxstyle": "round,pad=0.15", "color": "white", "alpha": 0.8}
    axes.annotate(
        text, tuple(joint_px + 84 * zero), annotation_clip=False, fontsize=14, ha="center", va="center", bbox=label
    )


def _pose(**angles_deg: float) -> np.ndarray:
    return np.radians([angles_deg.get(name, 0) for name in ANGLES]).reshape(15, 3)


def angles() -> PIL.Image.Image:
    titles = "Zero: straight fingers", "Flexion: towards the palm", "Abduction: towards the thumb"
    figure, (zero, flexion, abduction) = _panels(*titles, height_in=4.5)
    straight_px = _show(zero, staged(_pose()))
    zero.plot(*straight_px[np.array(BONES)].T, "o-", color=INK, markersize=4)

    bends_deg = {"mcp": 35, "pip": 50, "dip": 35}
    bent = {f"{finger}_{joint}_flexion": deg for finger in FINGERS[1:] for joint, deg in bends_deg.items()}
    points_px = _show(flexion, staged(_pose(**bent, thumb_cmc_abduction=-20), 90))
    bones_px = np.diff(points_px[5:9], axis=0)
    unbent_px = np.diff(LENS.project(staged(_pose(), 90).joints_m[5:7]), axis=0)
    for number, ((joint, deg), before_px) in enumerate(zip(bends_deg.items(), [*unbent_px, *bones_px], strict=False)):
        _mark(flexion, points_px[5 + number], before_px, bones_px[number], f"{joint} {deg}°")
    flexion.plot(*points_px[5:9].T, "o-", color=INK, markersize=5)
    flexion.set(xlim=points_px[6, 0] + [-230, 130], ylim=points_px[6, 1] + [240, -120])

    spread_deg = {5: 25, 17: -30}
    points_px = _show(abduction, staged(_pose(**{f"{KEYPOINTS[n]}_abduction": deg for n, deg in spread_deg.items()})))
    for knuckle, deg in spread_deg.items():
        before_px, bone_px = (each[knuckle + 1] - each[knuckle] for each in (straight_px, points_px))
        _mark(abduction, points_px[knuckle], before_px, bone_px, f"{deg:+}°")
        abduction.plot(*points_px[knuckle : knuckle + 4].T, "o-", color=INK, markersize=5)
    return as_picture(figure)
