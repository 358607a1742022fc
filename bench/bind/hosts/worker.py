"""Usage: worker.py CONTENDER. It does for Python what worker.pl does for Perl."""

import ctypes
import hashlib
import importlib
import os
import sys
import time
from collections.abc import Callable
from itertools import repeat
from typing import Any

TEXT = "The quick brown fox"
BYTES = bytes(range(256)) * 4096
FIELDS: dict[str, Any] = {f"n{i}": 1000 + i for i in range(10)}
FIELDS |= {f"f{i}": i + 0.5 for i in range(5)} | {
    f"s{i}": f"field number {i}" for i in range(5)
}

Calls = dict[str, tuple[Callable[..., Any], tuple[Any, ...]]]


class Record(ctypes.Structure):
    _fields_ = (
        ("n", ctypes.c_long * 10),
        ("f", ctypes.c_double * 5),
        ("s", ctypes.c_char_p * 5),
    )


def by_ctypes() -> Calls:
    go, free = ctypes.CDLL(os.environ["BENCH_CGO"]), ctypes.CDLL(None).free
    go.handEmpty.restype, go.handEmpty.argtypes = None, ()
    go.handAckermann.restype, go.handAckermann.argtypes = (
        ctypes.c_long,
        (ctypes.c_long,) * 2,
    )
    free.argtypes = (ctypes.c_void_p,)
    names = list(FIELDS)

    def digest(text: str) -> bytes:
        data, out = text.encode(), ctypes.create_string_buffer(16)
        go.handDigest(data, len(data), out)
        return out.raw

    def bump(fields: dict[str, Any]) -> dict[str, Any]:
        v = tuple(fields.values())
        r = Record(v[:10], v[10:15], tuple(s.encode() for s in v[15:]))
        go.handBump(ctypes.byref(r))
        out = dict(zip(names, (*r.n, *r.f, *(s.decode() for s in r.s)), strict=True))
        for address in (ctypes.c_void_p * 5).from_buffer(r.s):
            free(address)
        return out

    def echo(data: bytes) -> bytearray:
        out = bytearray(len(data))
        go.handEcho(data, len(data), ctypes.byref(ctypes.c_char.from_buffer(out)))
        return out

    if bump(FIELDS) != FIELDS | {"n0": 1001}:
        sys.exit("ctypes gives a wrong record")
    return calls_of(go.handEmpty, digest, go.handAckermann, bump, echo, record=FIELDS)


def by_graft(work: Any) -> Calls:
    record = work.Record(**FIELDS)
    if work.bump(record) != work.Record(**FIELDS | {"n0": 1001}):
        sys.exit("graft gives a wrong record")
    return calls_of(
        work.empty, work.digest, work.ackermann, work.bump, work.echo, record=record
    )


def calls_of(*functions: Callable[..., Any], record: object) -> Calls:
    works = {
        "empty": (),
        "digest": (TEXT,),
        "ackermann": (3, 4),
        "bump": (record,),
        "echo": (BYTES,),
    }
    calls: Calls = dict(
        zip(works, zip(functions, works.values(), strict=True), strict=True)
    )
    answers = [f(*arguments) for f, arguments in calls.values()]
    if (
        answers[1:3] != [hashlib.md5(TEXT.encode()).digest(), 125]
        or answers[4] != BYTES
    ):
        sys.exit("a wrong answer")
    return calls


def measure(f: Callable[..., Any], arguments: tuple[Any, ...], count: int) -> int:
    """The arguments are written out, as a caller would."""
    names = ", ".join(f"a{i}" for i in range(len(arguments)))
    scope: dict[str, Any] = {}
    exec(f"def loop(turns, f, {names}):\n for _ in turns: f({names})", scope)  # noqa: S102
    began = time.perf_counter_ns()
    scope["loop"](repeat(None, count), f, *arguments)
    return time.perf_counter_ns() - began


def main() -> None:
    work = importlib.import_module("work") if sys.argv[1] == "graft" else None
    if work:
        work.empty()
    if pid := os.fork():
        sys.exit(os.waitpid(pid, 0)[1] != 0)
    calls = by_graft(work) if work else by_ctypes()
    print(os.getpid(), work.pid() if work else os.getpid(), flush=True)
    for line in sys.stdin:
        name, count = line.split()
        print(measure(*calls[name], int(count)), flush=True)


main()
