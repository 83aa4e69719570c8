"""Draw the set poses that `clinic.py` measures, for the manual and for the last page of a report."""

from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont
from measures.set_poses import SET_POSES, TAP, Person, SetPose, framed

from handkb.imaging.raster import rasterise, vertex_normals
from handkb.train.rendering.figure import Figure

ROOT = Path(__file__).parents[1]
FILES = ("docs/filming.jpg", "handkb/measure/pages/filming.jpg")
PANEL_PX, CAPTION_PX, GAP_PX = 280, 74, 30
SKIN, PAPER, LAMP = np.array([226, 178, 150]), (240, 243, 248), np.array([-0.35, -0.5, -0.79])
CAPTIONS = {
    "fist": ("Open the hand, then make a fist", "Halfway between the palm and the thumb's side"),
    "spread": ("Close the straight fingers, then spread them", "Palm to the camera"),
    "thumb across": ("Bend the thumb across the palm", "Palm to the camera"),
    "thumb forward": ("Lift the thumb forward, off the palm", "Thumb's side to the camera"),
    "wrist bend": ("Bend the wrist back, then forward", "Thumb's side to the camera, forearm still"),
    "wrist wave": ("Wave from the wrist, to both sides", "Palm to the camera, forearm still"),
    "forearm turn": ("Turn the palm down, then up", "Elbow at the side, forearm level. Give it as --forearm"),
    "tap": ("Tapping, a test of its own: fast and wide", "Palm half turned, the other fingers spread, for ten seconds"),
}


def both_ends(person: Person, pose: SetPose) -> list[PIL.Image.Image]:
    figures, camera = framed([person.figure(state, pose) for state in person.ends(pose)], 2 * PANEL_PX)

    def drawn(figure: Figure) -> PIL.Image.Image:
        vertices_m, faces = figure.parts[0].mesh
        light = 0.45 + 0.6 * (vertex_normals(vertices_m, faces) @ LAMP).clip(0)
        layer = rasterise(camera.project(vertices_m), vertices_m[:, 2], faces, np.outer(light, SKIN), size_px)
        return PIL.Image.fromarray(np.where(layer > 0, layer, PAPER).astype(np.uint8)).reduce(2)

    size_px = np.full(2, 2 * PANEL_PX)
    return list(map(drawn, figures))


def main() -> None:
    person, (width, height) = Person(4), (2 * PANEL_PX + GAP_PX, PANEL_PX + CAPTION_PX)
    sheet = PIL.Image.new("RGB", (2 * width - GAP_PX, 4 * height), "white")
    draw, fonts = PIL.ImageDraw.Draw(sheet), [PIL.ImageFont.load_default(size) for size in (24, 20)]
    for number, (name, pose) in enumerate((SET_POSES | {"tap": TAP}).items()):
        left, top = number % 2 * width, number // 2 * height + CAPTION_PX
        for end, picture in enumerate(both_ends(person, pose)):
            sheet.paste(picture, (left + end * PANEL_PX, top))
        draw.text((left, top - 58), f"{number + 1}. {CAPTIONS[name][0]}", "black", fonts[0])
        draw.text((left, top - 28), CAPTIONS[name][1], "#555", fonts[1])
        draw.regular_polygon((left + PANEL_PX, top + 24, 12), 3, 270, "#1f5fbf")
    for file in FILES:
        sheet.save(ROOT / file, quality=72, optimize=True)


if __name__ == "__main__":
    main()
