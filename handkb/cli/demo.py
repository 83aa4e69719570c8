"""handkb demo"""

import os
import tempfile

from handkb.demo.scratch import scratch_folder


def demo(
    port: int | None = None,
    host: str = "127.0.0.1",
    checkpoint: str = "default",
    device: str = "auto",
    open: bool = False,
) -> None:
    """Serve the demo page.

    Args:
        port: By default, the first free one from 7860.
        host: The address to listen on. Any but a loopback one lets in only those who have the link that is printed.
        checkpoint: The one that is chosen at first: default, permissive, resnet50, or a folder.
        device: auto, cpu or cuda.
        open: Open the page in a browser.
    """
    with scratch_folder() as folder:
        tempfile.tempdir, os.environ["GRADIO_TEMP_DIR"] = str(folder), str(folder / "uploads")
        from handkb.demo.page import serve  # Gradio reads its folder when it is imported.

        serve(folder / "results", checkpoint, device, host, port, open)
