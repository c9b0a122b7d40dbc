"""The failures that are not bugs."""

import errno


class KgjaxError(Exception):
    """Something the user can fix. The message names the cause, and launchers print only that."""


class OutageError(KgjaxError):
    """A service failed, and the same command may work later."""


def is_full_disk(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
