"""Changes that turn a labelled photo into the kinds that people take: gloved, painted, grey, cut off, overlapped."""

import cv2
import numpy as np
from jaxtyping import Float

from handkb.imaging.crop import Crop, Image, silhouette
from handkb.train.data.backgrounds import MIN_GREEN_SHARE, Backgrounds, key_green_screen
from handkb.train.data.occlusion import Occluded

Keypoints = Float[np.ndarray, "21 2"]
GLOVES_RGB = np.array(
    [[235, 235, 230], [225, 220, 195], [40, 130, 235], [90, 170, 240], [120, 100, 210], [35, 35, 40], [235, 205, 30]]
)
INKS_RGB = np.array([[0.25, 0.14, 0.1], [0.45, 0.2, 0.12], [0.7, 0.35, 0.18], [0.14, 0.12, 0.1], [0.15, 0.22, 0.3]])
"""How much of each colour henna, fresh and faded, and a tattoo let through."""
PATTERN_PX = 200
"""The width of a hand's crop on the canvas that its pattern is drawn on."""
ERASED_WIDTH = 0.13
"""As a share of the crop."""
CUT_SHARES, WRIST_SIDE = (0.15, 0.62), 0.7
"""How much of the hand's extent the edge cuts off, and how often it is the wrist's end, as when a hand enters."""
BESIDE, BOXED, TEXTURED = 0.08, 0.25, 0.45
"""How often a finger's cover lies elsewhere, is a rectangle, and has a texture."""


def grey(image: Image) -> Image:
    return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)


def hand_share(image: Image, keypoints_px: Keypoints) -> Float[np.ndarray, "height width"] | None:
    """How much of each pixel is the hand. None unless the photo has a green screen."""
    if (screen := key_green_screen(image)[1]).mean() < MIN_GREEN_SHARE:
        return None
    near = silhouette(keypoints_px, image.shape, 0.2).astype(np.float32)
    return np.asarray((1 - screen) * cv2.blur(near, (3, 3)))


def gloved(image: Image, share: np.ndarray, random: np.random.Generator) -> Image:
    """The pixels of `hand_share` in one colour. They keep their shading, and lose their nails and creases."""
    shading = cv2.medianBlur(image[..., 0].copy(), 5).astype(np.float32)
    shading = (shading / (np.average(shading, weights=share + 1e-9) + 1)) ** random.uniform(0.5, 1.2)
    colour = random.choice([*GLOVES_RGB, *random.uniform(20, 250, (3, 3))])
    colour = colour * random.uniform(0.6, 0.95) + random.normal(0, 12, 3)
    return cv2.blendLinear((shading[..., None] * colour).clip(0, 255).astype(np.uint8), image, share, 1 - share)


def cut_off(image: Image, keypoints_px: Keypoints, random: np.random.Generator) -> Occluded:
    """The picture ends across the hand."""
    towards_wrist = keypoints_px[0] - keypoints_px.mean(0) if random.random() < WRIST_SIDE else random.normal(size=2)
    axis = int(np.abs(towards_wrist).argmax())
    low, high, length = keypoints_px[:, axis].min(), keypoints_px[:, axis].max(), image.shape[1 - axis]
    lost, start, stop = random.uniform(*CUT_SHARES) * (high - low), 0, length
    if towards_wrist[axis] < 0:
        start = int(np.clip(low + lost, 0, length - 2))
    else:
        stop = int(np.clip(high - lost, 2, length))
    moved = keypoints_px - start * np.eye(2)[axis]
    hidden = (moved[:, axis] < 0) | (moved[:, axis] > stop - start - 1)
    return Occluded(image.take(range(start, stop), 1 - axis), moved, hidden)


def with_covered_finger(
    image: Image, keypoints_px: Keypoints, backgrounds: Backgrounds, random: np.random.Generator
) -> Occluded:
    """One digit's last bones under a shape of any colour or texture. At times it lies beside the hand instead."""
    size_px, tip = Crop.around(keypoints_px).size_px, 4 * random.integers(1, 6)
    chain = keypoints_px[tip - random.integers(1, 4) : tip + 1].copy()
    chain[0] += random.uniform(0.2, 0.7) * (chain[1] - chain[0])
    chain += random.normal(0, 0.008 * size_px, 2) + random.normal(0, 0.4 * size_px, 2) * (random.random() < BESIDE)
    width_px, share = max(round(random.uniform(0.085, 0.15) * size_px), 1), np.zeros(image.shape[:2], np.uint8)
    cv2.polylines(share, [chain.round().astype(np.int32)], False, 255, width_px, cv2.LINE_AA)
    if random.random() < BOXED:
        centre, extent, angle = cv2.minAreaRect(chain.astype(np.float32))
        box = centre, np.add(extent, width_px * random.uniform(1, 1.6, 2)).tolist(), angle + random.normal(0, 10)
        cv2.fillConvexPoly(share, cv2.boxPoints(box).round().astype(np.int32), 255, cv2.LINE_AA)
    skin = cv2.mean(image, silhouette(keypoints_px, image.shape, 0.04))[:3]
    colours = random.uniform(0, 255, 3), random.uniform(0, 255) + random.normal(0, 8, 3), random.normal(skin, 30)
    cover = np.full_like(image, colours[random.choice(3, p=[0.6, 0.25, 0.15])].clip(0, 255))
    if random.random() < TEXTURED:
        texture = cv2.resize(backgrounds(random, 128), None, fx=(zoom := size_px / random.uniform(130, 400)), fy=zoom)
        texture = cv2.copyMakeBorder(texture, 0, len(image), 0, image.shape[1], cv2.BORDER_REFLECT)
        cover = cv2.addWeighted(texture[: len(image), : image.shape[1]], (mix := random.random()), cover, 1 - mix, 0)
    shares = cv2.GaussianBlur(share, (0, 0), max(random.uniform(-0.006, 0.008) * size_px, 0.1)) / np.float32(255)
    x, y = np.clip(keypoints_px.round().astype(int), 0, np.array(image.shape[1::-1]) - 1).T
    return Occluded(cv2.blendLinear(cover, image, shares, 1 - shares), keypoints_px, shares[y, x] > 0.5)


def without_finger(image: Image, keypoints_px: Keypoints, random: np.random.Generator) -> Occluded:
    """One digit that stands clear of the hand is painted out, but for a stump, in the colours around the hand."""
    size_px, hidden = Crop.around(keypoints_px).size_px, np.zeros(21, bool)
    for tip in random.permutation([8, 12, 16, 20, 4][: 4 + (random.random() < 0.3)]):
        first = tip - random.choice([2, 1], p=[0.8, 0.2])
        chain, others_px = keypoints_px[first - 1 : tip + 1].copy(), keypoints_px.copy()
        others_px[first : tip + 1] = chain[0]
        kept = silhouette(others_px, image.shape, 0.075)
        x, y = np.clip(chain[1:].round().astype(int), 0, np.array(image.shape[1::-1]) - 1).T
        if kept[y, x].any() or np.linalg.norm(chain[-1] - chain[0]) < 0.075 * len(chain) * size_px:
            continue
        along = (chain[1] - chain[0]) / (np.linalg.norm(chain[1] - chain[0]) + 1e-9)
        chain[0] += random.uniform(0.3, 0.8) * (chain[1] - chain[0]) + ERASED_WIDTH / 2 * size_px * along
        share = np.zeros(image.shape[:2], np.uint8)
        cv2.polylines(share, [chain.round().astype(np.int32)], False, 1, max(round(ERASED_WIDTH * size_px), 1))
        shares = cv2.blur((share * (1 - kept)).astype(np.float32), (2, 2))
        around, window = 1 - silhouette(keypoints_px, image.shape, 0.15)[..., None], (int(0.35 * size_px) + 1,) * 2
        sums = cv2.blur(np.dstack([image * around, around]).astype(np.float32), window)
        hidden[first : tip + 1], filling = True, (sums[..., :3] / (sums[..., 3:] + 1e-6)).clip(0, 255).astype(np.uint8)
        return Occluded(cv2.blendLinear(filling, image, shares, 1 - shares), keypoints_px, hidden)
    return Occluded(image, keypoints_px, hidden)


def without_ray(image: Image, keypoints_px: Keypoints, random: np.random.Generator) -> Occluded:
    """The middle or the ring finger is cut out down to the wrist, and the gap is closed, as a surgeon closes it.

    Only a hand whose fingers stand straight and side by side is changed.
    """
    points = (keypoints_px - keypoints_px[0]) @ [1, 1j]
    fingers, finger = (points[5:] / points[9]).reshape(4, 4), int(random.random() < 0.7) + 1
    angles, hidden = np.angle(fingers), np.zeros(21, bool)
    steps = np.diff(angles, axis=0) * np.sign(angles[3, 0] - angles[0, 0])
    if steps.min() < 0.08 or (np.abs(fingers[:, 3]) < 1.45 * np.abs(fingers[:, 0])).any():
        return Occluded(image, keypoints_px, hidden)
    radii = np.abs(fingers[finger])
    edges = np.sort([(angles[finger] + angles[finger + way]) / 2 for way in (-1, 1)], 0)

    def closed(places: np.ndarray, way: int) -> np.ndarray:
        """Turned about the wrist: with 1 from the new picture into the old one, and with -1 back."""
        low, high = (np.interp(np.abs(places), radii * np.abs(points[9]), edge) for edge in edges)
        side = np.sign(np.angle(places / points[9]) - (low + high) / 2)
        fade = (np.pi - np.abs(np.angle(places / points[9]))).clip(max=1) * (2 * np.abs(places / points[9])).clip(max=1)
        moved = places * np.exp(1j * way * side * fade * (high - low) / 2)
        return np.stack([moved.real, moved.imag], -1) + keypoints_px[0]

    sources_px = closed((np.indices(image.shape[1::-1]).T - keypoints_px[0]) @ [1, 1j], 1).astype(np.float32)
    pixels = cv2.remap(image, sources_px, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    hidden[4 * finger + 6 : 4 * finger + 9] = True
    is_own = (np.arange(21) - 5) // 4 == finger
    return Occluded(pixels, np.where(is_own[:, None], keypoints_px, closed(points, -1)), hidden)


def with_second_hand(
    image: Image, keypoints_px: Keypoints, other: Image, other_px: Keypoints, random: np.random.Generator
) -> tuple[Image, Keypoints, np.ndarray]:
    """The hand of a green-screen photo, pasted across this one: the picture, its keypoints there, and its share."""
    if (share := hand_share(other, other_px)) is None:
        share = silhouette(other_px, other.shape).astype(np.float32)
    own, its = Crop.around(keypoints_px), Crop.around(other_px)
    turn, zoom, distance = random.uniform(-np.pi, np.pi), random.uniform(0.85, 1.2), random.uniform(0.2, 0.8)
    direction = random.uniform(-np.pi, np.pi)
    place = own.moved(turn, zoom, (distance * np.cos(direction), distance * np.sin(direction)))
    place = place.flipped() if random.random() < 0.7 else place
    corners = np.eye(3, 2)
    warp = cv2.getAffineTransform(*(crop.to_photo(corners).astype(np.float32) for crop in (its, place)))
    pixels, share = (cv2.warpAffine(each, warp, image.shape[1::-1]) for each in (key_green_screen(other)[0], share))
    skin = silhouette(keypoints_px, image.shape, 0.04)
    gains = (np.add(cv2.mean(image, skin), 1) / np.add(cv2.mean(pixels, (share > 0.9).astype(np.uint8)), 1))[:3]
    pixels = cv2.transform(pixels, np.diag(gains.clip(0.5, 2) * random.uniform(0.85, 1.15)))
    return cv2.blendLinear(pixels, image, share, 1 - share), place.to_photo(its.from_photo(other_px)), share


def skin_share(image: Image) -> Float[np.ndarray, "height width"]:
    """1 where the picture is as red as skin, and 0 where it is not."""
    red, green, _ = cv2.split(cv2.blur(image, (3, 3)).astype(np.float32))
    return np.asarray((((red - green) / (red + 20) - 0.05) / 0.06).clip(0, 1))


def on_new_floor(image: Image, backgrounds: Backgrounds, random: np.random.Generator) -> Image:
    """A photo of a foot, with everything replaced that is not skin, such as the paper that it stands on."""
    skin = skin_share(image)
    return cv2.blendLinear(image, cv2.resize(backgrounds(random, 256), image.shape[1::-1]), skin, 1 - skin)


def relit(image: Image, random: np.random.Generator) -> Image:
    """Under another exposure, white balance and saturation."""
    vivid, gains = random.uniform(0.6, 1.3), random.uniform(0.7, 1.4) * random.uniform(0.92, 1.08, 3)
    return cv2.transform(image, gains[:, None] * (vivid * np.eye(3) + (1 - vivid) / 3))


def painted(image: Image, keypoints_px: Keypoints, share: np.ndarray | None, random: np.random.Generator) -> Image:
    """Henna or a tattoo on the pixels of `share`, or else of the hand's silhouette."""
    inked = cv2.blur(silhouette(keypoints_px, image.shape).astype(np.float32), (3, 3)) if share is None else share
    return patterned(image, inked, Crop.around(keypoints_px).size_px, random)


def patterned(image: Image, share: np.ndarray, size_px: float, random: np.random.Generator) -> Image:
    """Rings, lattices, curls and patches of ink on the pixels of `share`, scaled to a crop of `size_px`."""
    zoom = PATTERN_PX * random.uniform(0.7, 1.4) / size_px
    height, width = (np.array(share.shape) * min(zoom, 3)).astype(int) + 1
    ink, pitch = np.zeros((height, width), np.uint8), int(random.integers(4, 9))
    if random.random() < 0.7:
        field = cv2.resize(
            random.random((height // 16 + 2, width // 16 + 2), np.float32),
            (width, height),
            interpolation=cv2.INTER_CUBIC,
        )
        ink[np.sin(field * random.uniform(8, 25)) > random.uniform(-0.4, 0.8)] = 255
    for x, y, radius, kind in random.uniform(0, [width, height, 28, 5], (height * width // 1200 + 1, 4)).astype(int):
        cv2.circle(ink, (x, y), radius // 2 if kind == 0 else radius, 255 if kind == 0 else 0, -1)
        for ring in range(radius, 0, -pitch) if kind in (1, 2) else ():
            cv2.circle(ink, (x, y), ring, 255, int(random.integers(1, pitch - 1)))
        if kind == 3:
            lattice = ink[y : y + radius + 8, x : x + 2 * radius]
            for line in range(pitch // 3):
                lattice[line::pitch] = lattice[:, line::pitch] = 255
    share = share * cv2.resize(ink, share.shape[::-1], interpolation=cv2.INTER_AREA) * (random.uniform(0.7, 1) / 255)
    stained = cv2.transform(image, np.diag(random.choice(INKS_RGB) * random.uniform(0.5, 1.3)))
    return cv2.blendLinear(stained, image, share := share.astype(np.float32), 1 - share)
