"""How commands and tools end: one line for each error, and an exit status."""

import io
import logging
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from handkb.support.errors import HandkbError
from handkb.support.terminal import one_line as one_line
from handkb.support.terminal import plain_output

FAILED, WRONG_CALL, INTERRUPTED = 1, 2, 130


def report(error: Exception | str) -> None:
    if isinstance(error, OSError) and error.strerror:
        error = f"{error.filename or 'a file cannot be used'}: {error.strerror.lower()}"
    print(f"handkb: {one_line(error)}", file=sys.stderr)


class _Warnings(logging.Formatter):
    """A warning may name a user's file, so it is shown as an error is."""

    def format(self, record: logging.LogRecord) -> str:
        return f"handkb: {one_line(record.getMessage())}" if record.levelno > logging.INFO else record.getMessage()


class Failures:
    """Reports each input that fails, and keeps the exit status."""

    status = 0

    def __call__(self, error: Exception | str) -> None:
        self.status = FAILED
        report(error)


def guarded(command: Callable[[], int | None]) -> int:
    try:
        with _as_a_command():
            return command() or 0
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        return FAILED
    except (HandkbError, OSError) as error:
        report(error)
        return FAILED
    except MemoryError:
        report("not enough memory")
        return FAILED
    except KeyboardInterrupt:
        report("interrupted")
        return INTERRUPTED


@contextmanager
def _as_a_command() -> Iterator[None]:
    """Our log is shown, any name can be printed, and being terminated tidies up as Ctrl-C does."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with plain_output(), ExitStack() as stack:
        logger, handler = logging.getLogger("handkb"), logging.StreamHandler()
        handler.setFormatter(_Warnings())
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        stack.callback(logger.removeHandler, handler)
        warnings.filterwarnings("ignore", module=r"PIL\.")  # Of damage that we either report or can do without.
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        yield
