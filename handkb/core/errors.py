"""The errors that a user can act on. Their message is one line that names the file and the cause."""


class HandkbError(Exception):
    """Base of every error that the command line and the demo show without a traceback."""


class InputError(HandkbError, ValueError):
    """A file, an array or an argument cannot be used."""


class CheckpointError(HandkbError):
    """Stored weights are missing, damaged, or made for another model or format."""


class DownloadError(HandkbError):
    """A pretrained file is not in the cache and cannot be fetched."""


class TrainingError(HandkbError):
    """Training cannot go on. The last saved state is intact."""


def unreadable(name: object, error: OSError | MemoryError) -> InputError:
    cause = "not enough memory to read it" if isinstance(error, MemoryError) else error.strerror
    return InputError(f"{name}: {(cause or 'cannot be read').lower()}")
