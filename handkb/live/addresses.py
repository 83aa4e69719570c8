"""Where a live output goes: a port of this machine, unless a host is named."""

import socket
from typing import Any

from handkb.support.errors import InputError


def resolve(flag: str, text: str, kind: socket.SocketKind) -> tuple[socket.AddressFamily, Any]:
    """Return the family and the socket address of PORT or HOST:PORT. IPv4 is preferred, as most receivers use it."""
    host, _, port = text.strip().rpartition(":")
    if not (port.isdecimal() and 0 < int(port) < 2**16):
        raise InputError(f"{flag} is {text!r}; expected PORT or HOST:PORT, with a port from 1 to 65535")
    try:
        found = socket.getaddrinfo(host.strip("[]") or "127.0.0.1", int(port), type=kind)
    except (socket.gaierror, UnicodeError) as error:
        raise InputError(f"{flag} is {text!r}, but the host {host!r} is not known") from error
    family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
    return family, address
