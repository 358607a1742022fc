"""Usage: cutover.py GO_FUNCTION. It does for Python what cutover.pl does for Perl."""

import importlib
import os
import sys
import time
from itertools import repeat


def empty(a: int, b: int) -> None:
    pass


def legacy(a: int, b: int) -> int:
    return a + b


def main() -> None:
    work = importlib.import_module("work")
    cutover = work.cutover(
        "sums", go=getattr(work, sys.argv[1]), effect="none", key=lambda a, b: a
    )
    functions = {
        "empty": empty,
        "legacy": legacy,
        "go": work.add,
        "wrapped": cutover(legacy),
    }
    if pid := os.fork():
        sys.exit(os.waitpid(pid, 0)[1] != 0)
    if functions["wrapped"](20, 22) != 42:
        sys.exit("a wrong answer")
    print(os.getpid(), os.getpid(), flush=True)
    for line in sys.stdin:
        name, count = line.split()
        f, turns, began = (
            functions.get(name),
            repeat(None, int(count)),
            time.perf_counter_ns(),
        )
        if f:
            for _ in turns:
                f(20, 22)
        else:
            for _ in turns:
                pass
        print(time.perf_counter_ns() - began, flush=True)


main()
