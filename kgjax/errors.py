"""The one exception that stands for a user's mistake."""


class KgjaxError(Exception):
    """Something the user can fix. The message names the cause, and launchers print only that."""


class OutageError(KgjaxError):
    """A service failed, and the same command may work later."""
