"""A window that shows the meshes on the live picture. It uses Python's own Tk."""

from collections.abc import Sequence

import PIL.Image

from handkb.export.overlay import preview
from handkb.imaging.crop import Image
from handkb.support.errors import DependencyError
from handkb.track.tracker import TrackedHand

SCREEN_SHARE = 0.8


class Window:
    """Escape, Q and its close button end `is_open`. With `mirror`, it shows the scene as a mirror would."""

    def __init__(self, mirror: bool) -> None:
        try:
            import tkinter
        except ImportError as error:
            raise DependencyError("--show needs Python's Tk; on Debian: apt install python3-tk") from error
        try:
            self._root = tkinter.Tk()
        except tkinter.TclError as error:
            raise DependencyError(f"--show needs a screen: {error}") from error
        self.is_open, self._mirror, self._label = True, mirror, tkinter.Label(self._root, borderwidth=0)
        self._label.pack()
        self._root.title("handkb")
        self._root.protocol("WM_DELETE_WINDOW", self._end)
        for key in ("<Escape>", "q"):
            self._root.bind(key, self._end)

    def show(self, pixels: Image, hands: Sequence[TrackedHand]) -> None:
        """`pixels` and `hands` are of the scene as it is, not mirrored."""
        from PIL import ImageTk

        picture = preview(pixels, hands, self._mirror)
        screen_px = self._root.winfo_screenwidth(), self._root.winfo_screenheight()
        picture.thumbnail((SCREEN_SHARE * screen_px[0], SCREEN_SHARE * screen_px[1]), PIL.Image.Resampling.BILINEAR)
        self._label.configure(image=(kept := ImageTk.PhotoImage(picture, master=self._root)))
        self._picture = kept  # Tk holds no reference to it.
        self._root.update()

    def _end(self, *_: object) -> None:
        self.is_open = False

    def close(self) -> None:
        self._root.destroy()
