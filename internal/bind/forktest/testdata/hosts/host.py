"""A host that does what the test tells it to, a line at a time. See host_linux_test.go."""

import faulthandler
import importlib
import os
import signal
import socket
import sys
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TextIO

probe: Any = importlib.import_module("probe")
twin: Any = importlib.import_module("twin")
boxes: list[Any] = []
caught: Counter[int] = Counter()
# Python leaves SIGINT ignored if the tests were started as a shell's background job.
signal.signal(signal.SIGINT, signal.default_int_handler)


def connect() -> tuple[int, TextIO]:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(sys.argv[1])
        number, lines = connection.fileno(), connection.makefile("rw")
    print(os.getpid(), file=lines, flush=True)
    return number, lines


descriptor, test = connect()


def fork() -> int:
    global descriptor, test
    if pid := os.fork():
        return pid
    test.close()
    descriptor, test = connect()
    return 0


def wait(pid: int) -> int:
    return os.waitpid(pid, 0)[1]


def forks(count: int) -> int:
    good = 0
    for i in range(count):
        box = probe.new_box(i)
        if not (pid := os.fork()):
            os._exit(probe.new_box(i).value() != i)
        good += wait(pid) == 0 and box.value() == i
    return good


def threads(count: int) -> int:
    def work(n: int) -> bool:
        return all(probe.new_box(n + i).value() == n + i for i in range(200))

    with ThreadPoolExecutor(count) as pool:
        return sum(pool.map(work, range(count)))


def throw(_number: int, _frame: object) -> None:
    raise RuntimeError("thrown")


def close_all() -> None:
    os.closerange(3, descriptor)
    os.closerange(descriptor + 1, 4096)


commands: dict[str, Callable[..., object]] = {
    "fork": fork,
    "wait": wait,
    "forks": forks,
    "threads": threads,
    "exit": sys.exit,
    "idle_thread": lambda: threading.Thread(target=threading.Event().wait, daemon=True).start(),
    "keep": lambda value: boxes.append(probe.new_box(value)),
    "value": lambda: boxes[-1].value(),
    "drop": boxes.clear,
    "echo": lambda length: len(probe.echo("x" * length)),
    "fork_in_callback": lambda: probe.apply(fork),
    "set": os.putenv,
    "catch": lambda number: signal.signal(number, lambda n, _: caught.update([n])),
    "caught": lambda number: caught[number],
    "throw": lambda number: signal.signal(number, throw),
    "close_all": close_all,
    "open": lambda path, count: len([os.open(path, os.O_RDWR) for _ in range(count)]),
    "become": os.setuid,
    "catch_faults": faulthandler.enable,
    "crash": lambda: importlib.import_module("ctypes").string_at(0),
    "load": lambda path, number: importlib.import_module("ctypes").CDLL(path).late_catch(number),
}

while words := test.readline().split():
    module = probe
    if words[0] == "twin":
        module, words = twin, words[1:]
    try:
        command = commands.get(words[0]) or getattr(module, words[0])
        answer = command(*[int(w) if w.isdigit() else w for w in words[1:]])
    except (probe.GoError, twin.GoError, RuntimeError, ValueError, KeyboardInterrupt) as error:
        answer = f"error: {error!r}"
    if words[0] == "fork" and answer == 0:
        continue
    text = "" if answer is None else str(int(answer) if isinstance(answer, bool) else answer)
    print(text.replace("\n", " "), file=test, flush=True)
