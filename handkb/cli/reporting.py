"""How commands and tools end: one line for each error, and an exit status."""

import logging
import sys
from collections.abc import Callable

from handkb.core.errors import HandkbError

FAILED, WRONG_CALL, INTERRUPTED = 1, 2, 130


def report(error: Exception | str) -> None:
    if isinstance(error, OSError) and error.strerror:
        error = f"{error.filename or 'a file cannot be used'}: {error.strerror.lower()}"
    print(f"handkb: {error}", file=sys.stderr)


def guarded(command: Callable[[], int | None]) -> int:
    logger = logging.getLogger("handkb")
    handler = logging.StreamHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        return command() or 0
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        return FAILED
    except (HandkbError, OSError) as error:
        report(error)
        return FAILED
    except KeyboardInterrupt:
        report("interrupted")
        return INTERRUPTED
    finally:
        logger.removeHandler(handler)
