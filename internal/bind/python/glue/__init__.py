"""What a graft binding's modules share. Import those, and not this."""

import dataclasses
import functools
import math
import sys
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from typing import Any, Protocol, TypeVar

from . import native

T_co = TypeVar("T_co", covariant=True)
Matches = dict[str, tuple[tuple[str, ...], tuple[Any, ...]]]

ZERO_TIME = datetime(1, 1, 1, tzinfo=timezone.utc)
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_MICROSECOND = timedelta(microseconds=1)


class GoError(Exception):
    """An error that Go returned.

    It is also an instance of the class of each sentinel and error type that it matches.
    """

    go_type = ""
    _matches: Matches | None = None

    def __reduce__(self) -> str | tuple[Any, ...]:
        if self._matches is None:
            return super().__reduce__()
        return go_error, (str(self), self.go_type, self._matches)


class GoPanic(GoError):
    """A panic in Go, with the stack of its goroutine."""

    def __init__(self, message: str, stack: str) -> None:
        super().__init__(message, stack)
        self.message = message
        self.stack = stack

    def __str__(self) -> str:
        return f"panic: {self.message}\n\n{self.stack}"


class BindingError(GoError):
    """A failure of the binding's own, such as a stale handle or a sidecar that ended."""


class Cancel(Protocol):
    """What cancels a call from another thread, such as a threading.Event."""

    def is_set(self) -> bool: ...


class GoIterator(Iterator[T_co], Protocol):
    """An iterator over a Go sequence."""

    def close(self) -> None:
        """Stop Go's sequence now, and not when the iterator is collected."""


errors: dict[str, type[GoError]] = {}


@functools.lru_cache(maxsize=1024)
def _class_of(names: tuple[str, ...]) -> type[GoError]:
    matched = tuple(errors[name] for name in names)
    if len(matched) < 2:
        return matched[0] if matched else GoError
    return type(matched[0].__name__, matched, {"__module__": matched[0].__module__})


def go_error(message: str, go_type: str, matches: Matches) -> GoError:
    error = _class_of(tuple(matches))(message)
    error.go_type, error._matches = go_type, matches
    for names, values in matches.values():
        vars(error).update(zip(names, values, strict=True))
    return error


def is_returned(error: GoError) -> bool:
    """Report whether a Go function returned the error, as it does not a panic."""
    return error._matches is not None


def from_time(value: object) -> tuple[int, int, int] | None:
    if not isinstance(value, datetime):
        return None
    aware = value if value.utcoffset() is not None else value.astimezone()
    whole, part = divmod((aware - _EPOCH) // _MICROSECOND, 1_000_000)
    return whole, part * 1000, (aware.utcoffset() or timedelta()) // timedelta(seconds=1)


def to_time(whole: int, nanoseconds: int, offset: int) -> datetime:
    local = _EPOCH + timedelta(0, whole + offset, nanoseconds // 1000)
    return local.replace(tzinfo=timezone(timedelta(0, offset))) if offset else local


def from_duration(value: object) -> tuple[int] | None:
    return (value // _MICROSECOND * 1000,) if isinstance(value, timedelta) else None


def to_duration(nanoseconds: int) -> timedelta:
    whole = _MICROSECOND * (abs(nanoseconds) // 1000)
    return -whole if nanoseconds < 0 else whole


def seconds(function: str, timeout: object, cancel: object) -> float:
    """Check what stands for a context, and return its timeout."""
    if cancel is not None and not hasattr(cancel, "is_set"):
        raise TypeError(f"{function}: argument cancel: expected a threading.Event")
    if timeout is None:
        return math.inf
    if isinstance(timeout, timedelta):
        return timeout.total_seconds()
    if not isinstance(timeout, (int, float)) or math.isnan(timeout):
        raise TypeError(f"{function}: argument timeout: expected seconds, not {timeout!r}")
    return float(timeout)


def update(argument: Any, changed: Any) -> None:
    """Give an argument the changes that Go made to its copy."""
    if isinstance(argument, (list, bytearray)):
        argument[:] = changed
    elif isinstance(argument, memoryview):
        (argument.cast("B") if argument.c_contiguous else argument)[:] = changed
    elif isinstance(changed, dict):
        argument.clear()
        argument.update(changed)
    else:
        store = argument.__setitem__ if isinstance(argument, dict) else argument.__setattr__
        for field in dataclasses.fields(changed):
            store(field.name, getattr(changed, field.name))


_fingerprint = native.start(sys.modules[__name__])


def check(module: str, fingerprint: str) -> None:
    if fingerprint != _fingerprint:
        raise ImportError(
            f"{module} has the fingerprint {fingerprint} and {native.__name__} has "
            f"{_fingerprint}: install both from one run of graft bind"
        )
