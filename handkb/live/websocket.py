"""A WebSocket server that gives each receiver the newest frame's JSON."""

import logging
import re
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import ServerConnection, serve
from websockets.typing import Origin

from handkb.live.addresses import resolve
from handkb.support.errors import InputError

LOCAL_PAGES = re.compile(r"https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?")
"""A browser lets any site open a WebSocket on this machine, so other sites are refused unless they are named."""
SEND_BUFFER = 1 << 16
"""A few frames. A larger one would hold seconds of stale hands for a slow receiver."""
CLOSE_S = 1.0
"""At the end, a receiver has this long to take the last frame."""
_quiet = logging.Logger("websockets", logging.CRITICAL)


class WebSocketSender:
    """A receiver that is slow misses frames, and one that goes away is forgotten. Neither holds up the others."""

    def __init__(self, address: str, origins: Sequence[str] = ()) -> None:
        family, place = resolve("--websocket", address, socket.SOCK_STREAM)
        try:
            listening = socket.create_server(place, family=family)
        except OSError as error:
            raise InputError(f"--websocket {address}: cannot listen there ({error.strerror})") from error
        listening.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER)
        self._changed, self._text, self._open = threading.Condition(), "", True
        self._receivers: set[socket.socket] = set()
        allowed = [None, LOCAL_PAGES, *(Origin(each.rstrip("/")) for each in origins)]
        self._server = serve(
            self._serve, sock=listening, origins=allowed, compression=None, close_timeout=CLOSE_S, logger=_quiet
        )
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def send(self, text: str) -> None:
        with self._changed:
            self._text = text
            self._changed.notify_all()

    def _serve(self, connection: ServerConnection) -> None:
        with self._changed:
            self._receivers.add(connection.socket)
        with suppress(ConnectionClosed):
            for text in self._newest_texts():
                connection.send(text)
        with self._changed:
            self._receivers.remove(connection.socket)
            self._changed.notify_all()

    def _newest_texts(self) -> Iterator[str]:
        sent = ""
        while True:
            with self._changed:
                while self._open and self._text is sent:
                    self._changed.wait()
                if self._text is sent:
                    return
                sent = self._text
            yield sent

    def close(self) -> None:
        with self._changed:
            self._open = False
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._receivers, CLOSE_S)
            for stuck in self._receivers:  # The server would wait for ever for one that reads nothing.
                with suppress(OSError):
                    stuck.shutdown(socket.SHUT_RDWR)
        self._server.shutdown()
