"""A camera and its lens, with OpenCV's axes: x right, y down, z forward. The top-left pixel's centre is (0, 0)."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from handkb.hand.lens import distorted, undistorted
from handkb.support.errors import InputError

SAME_SHAPE = 0.01
"""Two pictures whose widths over their heights differ by less than this share are one picture at two sizes."""
MIN_FOCAL, MAX_OFF_CENTRE, MAX_ASPECT = 0.15, 0.1, 2.3
"""Of whole pictures: the least focal length and the principal point's offset, over their size; their shape."""


@dataclass(frozen=True)
class Camera:
    """A camera's intrinsics and lens, in pixels of the upright picture.

    Examples:
        >>> import numpy as np
        >>> from handkb import Camera
        >>> Camera(600, 600, 320, 240).project(np.array([0.1, 0, 0.5])).tolist()
        [440.0, 240.0]
    """

    fx: float
    """The focal length along x."""
    fy: float
    """The focal length along y."""
    cx: float
    """The principal point's x."""
    cy: float
    """The principal point's y."""
    source: Literal["given", "exif", "guess"] = "given"
    """Where the numbers came from."""
    distortion: tuple[float, ...] = ()
    """OpenCV's coefficients: k1, k2, p1, p2, k3 and so on; or the four of its `fisheye` model."""
    fisheye: bool = False
    """Whether `distortion` is that of OpenCV's fisheye model."""
    size_px: tuple[int, int] | None = field(default=None, compare=False)
    """The width and height of the pictures that it was calibrated on, if they are known."""

    def __post_init__(self) -> None:
        if not (self.fx > 0 and self.fy > 0 and np.isfinite([self.fx, self.fy, self.cx, self.cy]).all()):
            raise InputError(
                f"a camera needs finite numbers and positive focal lengths, not {self.matrix[:2].tolist()}"
            )
        counts, distortion = (4,) if self.fisheye else (0, 4, 5, 8, 12, 14), np.ravel(self.distortion).astype(float)
        if len(distortion) not in counts or not np.isfinite(distortion).all():
            raise InputError(f"a lens has {' or '.join(map(str, counts))} coefficients, not {distortion.tolist()}")
        object.__setattr__(self, "distortion", tuple(distortion.tolist()) if distortion.any() or self.fisheye else ())
        if self.size_px is not None:
            if np.shape(self.size_px) != (2,) or not min(self.size_px) >= 1:
                raise InputError(f"a camera's size_px is a width and a height, not {self.size_px}")
            object.__setattr__(self, "size_px", tuple(map(int, self.size_px)))

    @classmethod
    def from_matrix(cls, matrix: Float[np.ndarray, "3 3"]) -> "Camera":
        """Make a camera from its matrix.

        Args:
            matrix: OpenCV's 3 x 3 camera matrix.

        Returns:
            That camera, without distortion.
        """
        (fx, _, cx), (_, fy, cy), last = np.asarray(matrix, float).tolist()
        if not np.allclose(last, [0, 0, 1]):
            raise InputError(f"a camera's matrix ends in 0, 0, 1, not in {last}")
        return cls(fx, fy, cx, cy)

    @property
    def matrix(self) -> Float[np.ndarray, "3 3"]:
        """OpenCV's 3 x 3 camera matrix."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    @property
    def picture_px(self) -> tuple[int, int]:
        """`size_px`, or else the size whose centre is the principal point."""
        return self.size_px or (max(round(2 * self.cx + 1), 1), max(round(2 * self.cy + 1), 1))

    def suits(self, size_px: tuple[int, ...]) -> bool:
        """Whether a picture has the shape of those that the camera states."""
        x, y = np.divide(size_px, self.size_px or size_px)
        return bool(abs(x / y - 1) <= SAME_SHAPE)

    def for_picture(self, size_px: tuple[int, ...]) -> "Camera":
        """Check the camera against a picture. Numbers that cannot be that picture's raise an `InputError`.

        Args:
            size_px: The picture's width and height.

        Returns:
            The camera of that picture. It is rescaled if it states another size of the same shape.
        """
        self._check_against(*self.size_px or size_px)
        if self.size_px in (None, size_px):
            return replace(self, size_px=(size_px[0], size_px[1]))
        x, y = np.divide(size_px, self.picture_px).tolist()
        if not self.suits(size_px):
            own, asked = ("{} x {}".format(*size) for size in (self.picture_px, size_px))
            raise InputError(f"the camera is for pictures of {own}, but this one is {asked}; was it turned or cropped?")
        fx, fy, cx, cy = x * self.fx, y * self.fy, x * (self.cx + 0.5) - 0.5, y * (self.cy + 0.5) - 0.5
        return replace(self, fx=fx, fy=fy, cx=cx, cy=cy, size_px=(size_px[0], size_px[1]))

    def _check_against(self, width: int, height: int) -> None:
        """A crop's principal point may be anywhere, so it has to state its size."""
        numbers = f"the camera {self.fx:g},{self.fy:g},{self.cx:g},{self.cy:g}"
        if max(self.fx, self.fy) < MIN_FOCAL * max(width, height):
            unit = "shares of the picture" if max(self.cx, self.cy) <= 1 else "millimetres, or another size's pixels"
            raise InputError(f"{numbers} is no lens for {width} x {height} pixels; it seems to be in {unit}")
        off_centre = max(abs(self.cx / width - 0.5), abs(self.cy / height - 0.5)) > MAX_OFF_CENTRE
        if self.size_px is None and off_centre and max(self.cx, self.cy) < MAX_ASPECT * min(self.cx, self.cy):
            raise InputError(
                f"{numbers} seems to be for pictures of about {2 * self.cx:.0f} x {2 * self.cy:.0f}, but this one is "
                f"{width} x {height}; state the size that it is for, as in fx,fy,cx,cy,width,height or size_px"
            )

    def project(self, points_m: Float[np.ndarray, "*n 3"]) -> Float[np.ndarray, "*n 2"]:
        """Project points through the lens.

        Args:
            points_m: Points in the camera's frame.

        Returns:
            Their pixels.
        """
        rays = points_m[..., :2] / points_m[..., 2:]
        return self._through_lens(distorted, rays) * [self.fx, self.fy] + [self.cx, self.cy]

    def normalise(self, points_px: Float[np.ndarray, "*n 2"]) -> Float[np.ndarray, "*n 2"]:
        """Turn pixels into rays, undoing the lens's distortion.

        Args:
            points_px: Pixels.

        Returns:
            The x and y at which their rays meet the plane z = 1.
        """
        return self._through_lens(undistorted, (points_px - np.array([self.cx, self.cy])) / [self.fx, self.fy])

    def _through_lens(self, way: Callable[..., np.ndarray], points: np.ndarray) -> np.ndarray:
        if not self.distortion:
            return points
        moved = way(np.ascontiguousarray(points, float).view(complex), self.distortion, self.fisheye)
        return np.concatenate([moved.real, moved.imag], -1)

    def facing(self, point_px: Float[np.ndarray, "2"]) -> Float[np.ndarray, "3 3"]:
        """The rotation from a camera that has turned to look straight at this pixel, into this camera."""
        ray = *self.normalise(point_px).tolist(), 1.0
        x, y, z = (each / math.hypot(*ray) for each in ray)
        xx, xy, yy = x * x / (1 + z), x * y / (1 + z), y * y / (1 + z)
        return np.array([[1 - xx, -xy, x], [-xy, 1 - yy, y], [-x, -y, z]])

    def locate(self, points_m: Float[np.ndarray, "n 3"], points_px: Float[np.ndarray, "n 2"]) -> Float[np.ndarray, "3"]:
        """The translation that brings the points nearest to their pixels' rays."""
        rays = self.normalise(points_px)
        rows = np.concatenate([np.broadcast_to(np.eye(2), (len(rays), 2, 2)), -rays[..., None]], -1)
        return np.linalg.lstsq(rows.reshape(-1, 3), (rays * points_m[:, 2:] - points_m[:, :2]).ravel(), rcond=None)[0]


CameraLike = Camera | ArrayLike


def as_camera(given: CameraLike | None) -> Camera | None:
    """From a `Camera`, a 3 x 3 matrix, or fx, fy, cx and cy."""
    if given is None or isinstance(given, Camera):
        return given
    try:
        numbers = np.array(given, float)
    except (TypeError, ValueError):
        numbers = np.zeros(0)
    if numbers.shape not in ((3, 3), (4,)):
        raise InputError(f"a camera is a Camera, a 3 x 3 matrix, or fx, fy, cx, cy; not {given!r:.80}")
    return Camera.from_matrix(numbers) if numbers.ndim == 2 else Camera(*numbers.tolist())
