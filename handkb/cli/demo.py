"""handkb demo"""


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
        host: The address to listen on.
        checkpoint: The one that is chosen at first: default, resnet50, or a folder.
        device: auto, cpu or cuda.
        open: Open the page in a browser.
    """
    from handkb.demo.page import serve

    serve(checkpoint, device, host, port, open)
