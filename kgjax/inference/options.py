"""Checks of the options that several questions share."""

from kgjax.errors import KgjaxError


def check_top(top: int) -> None:
    if top < 1:
        raise KgjaxError(f"top must be at least 1, not {top}.")


def check_base_rate(base_rate: float | None) -> None:
    if base_rate is not None and not 0 < base_rate < 1:
        raise KgjaxError(f"base_rate must be between 0 and 1, not {base_rate}.")


def check_probability(least: float) -> None:
    if not 0 <= least <= 1:
        raise KgjaxError(f"min_probability must be from 0 to 1, not {least}.")
