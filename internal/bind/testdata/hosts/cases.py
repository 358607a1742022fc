"""The fixture's assertions in Python. cases.pl and cases.c have the same cases."""

import copy
import inspect
import os
import pickle
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone
from math import inf, isnan, nan
from typing import Any
from unittest import TestCase

import awkward
import fixture as go
import units

wrong: Any = go  # for calls that the stubs forbid
same = TestCase().assertEqual


@contextmanager
def raises(kind: type[BaseException], text: str) -> Iterator[None]:
    with TestCase().assertRaises(kind) as caught:
        yield
    assert text in str(caught.exception), caught.exception


def caught(call: Callable[[], object]) -> Any:
    try:
        call()
    except (go.GoError, KeyError) as error:
        return error.with_traceback(None)
    raise AssertionError("nothing was raised")


def constants() -> None:
    same((go.ANSWER, go.LOWEST, go.HIGHEST), (42, -(2**63), 2**64 - 1))
    same((go.RATIO, go.ENABLED, go.GREETING), (2.5, True, 'héllo "$x" @y\\\n'))
    same((go.PAUSE, go.motto()), (timedelta(seconds=1.5), "festina lente"))
    same(go.graft_mode(), os.environ["GRAFT_MODE"])


def numbers() -> None:
    for bits in 8, 16, 32, 64:
        for name, low, end in ("int", -(2 ** (bits - 1)), 2 ** (bits - 1)), ("uint", 0, 2**bits):
            echo = getattr(go, f"{name}{bits}")
            same((echo(low), echo(end - 1)), (low, end - 1))
            for outside in low - 1, end:
                with raises(OverflowError, f"argument v: {outside} is out of range"):
                    echo(outside)
    for bad in "12abc", 1.5, None:
        with raises(TypeError, "fixture.int: argument v: expected int"):
            wrong.int(bad)
    same((go.not_(True), go.not_(False)), (False, True))
    same((go.float32(1.5), go.float64(0.1), go.float64(-inf)), (1.5, 0.1, -inf))
    assert isnan(go.float64(nan))
    with raises(OverflowError, "out of range for float32"):
        go.float32(1e39)


def strings() -> None:
    for text in "", "a\0b", "é☃😀", "é" * 5000:
        same(go.text(text), text)
    same(go.hex("é"), "c3a9")
    same(go.hex(go.broken()), "61ffedb280c3a9")
    with raises(TypeError, "argument v: expected str, not bytes"):
        wrong.text(b"x")


def binary() -> None:
    for size in 0, 1, 2040, 2048, 4095, 4096:
        same(go.bytes(b"\0" * size), b"\0" * size)
    big, before = bytes(range(256)) * (1 << 17), go.allocated()
    assert go.bytes(big) == big
    assert go.allocated() - before < 33 << 20
    same(go.reverse(b"ab\0d"), b"d\0ba")
    with raises(ValueError, "expected 4 bytes, not 3"):
        go.reverse(b"abc")


def containers() -> None:
    same(go.nils(None, None, None, None), "true true true true")
    same(go.nils(b"", [], {}, 0), "false false false false")
    same((go.bytes(None), go.words(""), go.words("a b")), (b"", [], ["a", "b"]))
    same(go.transpose([[1, 2], [-3, 4]]), [[1, -3], [2, 4]])
    same(go.invert({"a": 1, "é": -2}), {1: "a", -2: "é"})
    same((go.twice(4), go.twice(None)), (8, None))


def signatures() -> None:
    same((go.sum(1), go.sum(1, 2, 3)), (1, 6))
    same(go.divide(b=2, a=7), (3, 1, False))
    same((go.raise_(go.LOW), go.level_string(go.HIGH)), (go.HIGH, "high"))
    same(go.warm(units.freezing()), units.Reading(10))
    same(str(inspect.signature(go.wait)), "(pause, *, timeout=None, cancel=None)")
    same(go.text.__doc__, "Text returns its argument.")
    with raises(TypeError, "missing required argument 'b'"):
        wrong.divide(1)
    assert not hasattr(go, "pipe")


def structs() -> None:
    items = [go.Item("tea", 2, 1.5), go.Item(name="cup", count=1, price=4)]
    placed = datetime(2020, 1, 2, tzinfo=timezone.utc)
    order = go.Order(True, -7, 2, items, go.Point(1, -2), items[1], {"a": "b"}, placed, [1], b"abc", 0.5)
    same(go.echo_order(order), order)
    same(wrong.echo_order({}), go.Order())
    same((go.total(items), go.Point(3, 4).norm()), (7, 25))
    same(go.chain(2), go.Node(2, go.Node(1)))
    same(go.depth(go.chain(5000)), 5000)
    same(pickle.loads(pickle.dumps(order)), order)
    with raises(OverflowError, "argument o.items[0].count: 256 is out of range"):
        go.echo_order(go.Order(items=[go.Item(count=256)]))
    with raises(TypeError, "has no field 'nmae'"):
        wrong.total([{"nmae": "x"}])


def times() -> None:
    start = datetime(1969, 12, 31, 23, 0, 0, 250000, timezone(timedelta(hours=-5)))
    same(go.stamp(start), "1969-12-31T23:00:00.25-05:00")
    same(go.later(start, timedelta(seconds=1.5)).isoformat(), "1969-12-31T23:00:01.750000-05:00")
    same(go.between(start, start - timedelta(seconds=1.5)), timedelta(seconds=-1.5))


def anything() -> None:
    value = {"a": [None, True, -1, 2**64 - 1, 1.5, "é", b"\0"], "b": {}}
    same(go.echo_any(value), value)
    same(go.show([1, "1", 1.5, None]), '[]interface {}{1, "1", 1.5, interface {}(nil)}')
    same(go.assorted(), [{"X": 1, "Y": 2}, "lost", [7]])
    with raises(TypeError, "argument v[0]: expected None, bool"):
        go.echo_any([object()])


def changes() -> None:
    ints, buffer, point, names = [3, 1, 2], bytearray(5000), go.Point(1, 2), ["a"]
    go.sort_ints(ints)
    go.fill(buffer, 7)
    go.fill(memoryview(buffer)[1:], 8)
    point.move(10)
    go.names_add(names, "b")
    same((ints, buffer, point, names), ([1, 2, 3], b"\7" + b"\10" * 4999, go.Point(11, 12), ["a", "b"]))
    fixed = bytes(5000)
    go.fill(fixed, 7)
    same(fixed.count(0), 5000)


def cycles() -> None:
    node = go.Node()
    node.next = node
    with raises(ValueError, "contains itself"):
        go.depth(node)
    for call in go.ring, go.tangle:
        with raises(go.BindingError, "contains itself"):
            call()
    threading.stack_size(256 << 10)
    with ThreadPoolExecutor(1) as pool, raises(ValueError, "contains itself"):
        pool.submit(go.depth, node).result()
    threading.stack_size(0)


def handles() -> None:
    counter = go.new_counter("a", go.from_(5))
    same((counter.add(2), counter.label, go.graft_live_handles()), (7, "a", 1))
    counter.label = "b"
    same((go.name_of(counter), go.as_namer(counter).name()), ("b=7", "b=7"))
    same((str(counter), str(go.new("a", "b"))), ("b=7", "[a b]=0"))
    same((go.Counter().add(1), go.no_counter()), (1, None))
    same([c.add(0) for c in go.counters(3)], [0, 1, 2])
    with raises(TypeError, "argument n: expected fixture.Namer, not fixture.Option"):
        go.name_of(go.from_(1))
    with raises(TypeError, "cannot pickle"):
        copy.copy(counter)
    with counter:
        pass
    same(counter.label, "closed")


def errors() -> None:
    same(go.fail("none"), 1)
    plain = caught(lambda: go.fail("plain"))
    same((type(plain), str(plain), plain.go_type), (go.GoError, "100% plain", "*errors.errorString"))
    with raises(go.ErrMissing, "user 7: missing"):
        go.fail("wrapped")
    with raises(go.EOF, "EOF"):
        go.fail("eof")
    typed = caught(lambda: go.fail("typed"))
    same((type(typed), typed.limit, typed.what), (go.LimitError, 3, "items"))
    joined = pickle.loads(pickle.dumps(caught(lambda: go.fail("joined"))))
    classes = go.ErrLocked, go.LimitError, units.ErrCold, go.ErrMissing
    same(([isinstance(joined, c) for c in classes], joined.limit), ([True, True, True, False], 4))


def panics() -> None:
    panic = caught(lambda: go.explode("boom"))
    same((type(panic), panic.message), (go.GoPanic, "boom"))
    assert "fixture.Explode" in panic.stack
    with raises(go.GoPanic, "nil pointer dereference"):
        go.peek(None)


def contexts() -> None:
    hour, cancel = timedelta(hours=1), threading.Event()
    go.wait(timedelta(milliseconds=30))
    with raises(go.DeadlineExceeded, "deadline"):
        go.wait(hour, timeout=0.01)
    with raises(TimeoutError, "deadline"):
        go.wait(hour, timeout=timedelta())
    with raises(go.Canceled, "canceled"):
        go.poll(cancel.set, cancel=cancel)
    cancel.clear()
    threading.Timer(0.03, cancel.set).start()
    with raises(go.Canceled, "canceled"):
        go.wait(hour, cancel=cancel)


def callbacks() -> None:
    same((go.apply(2, lambda n: n * 3), go.apply(2, None)), (6, 2))
    same(go.describe(lambda p, label: (label + "!", p.y)), "here!2")
    same(go.lend(lambda counter: counter and counter.add(4)), 4)
    me = threading.get_ident()
    same(go.scatter(50, lambda n: n if threading.get_ident() == me else -1), 1225)

    def factorial(n: int) -> int:
        return n * go.apply(n - 1, factorial) if n else 1

    same(factorial(10), 3628800)


def failing_callbacks() -> None:
    mine, calls = KeyError("mine"), []

    def fail(n: int) -> int:
        calls.append(n)
        raise mine

    assert caught(lambda: go.each(5, fail)) is mine
    same((calls, go.seen()), ([0], "KeyError('mine')"))
    assert caught(lambda: go.apply(1, fail)) is mine
    assert caught(lambda: go.scatter(5, fail)) is mine
    with raises(TypeError, "the result of f: expected int, not str"):
        wrong.apply(1, str)
    go.keep(lambda: 1)
    with raises(go.BindingError, "had returned"):
        go.call_kept()


def iterators() -> None:
    same((list(go.count(3)), list(go.count(0))), ([0, 1, 2], []))
    same(dict(go.pairs()), {"a": go.Point(1, 2), "b": go.Point(3, 4)})
    dropped = go.count(10)
    same((go.running(), next(dropped), go.running()), (0, 0, 1))
    del dropped
    while go.running():
        pass
    rows = go.rows()
    same(next(rows), "row")
    with raises(go.ErrLocked, "locked"):
        next(rows)
    with raises(go.GoPanic, "unlucky"):
        list(go.count(20))


def threads() -> None:
    counter = go.Counter()

    def work(_: int) -> None:
        go.meet()  # would never return if the GIL were held
        for _ in range(100):
            go.apply(1, counter.add)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    same(counter.add(0), 400)


def memory() -> None:
    def churn(rounds: int) -> tuple[int, int]:
        for _ in range(rounds):
            go.Counter()
            go.text("some text")
            caught(lambda: go.fail("typed"))
        with open("/proc/self/statm") as statm:
            return go.heap(), int(statm.read().split()[1]) * os.sysconf("SC_PAGESIZE")

    rounds = int(os.environ["ROUNDS"])
    before, after = churn(rounds // 5), churn(rounds)
    assert after[0] - before[0] < 1 << 20 and after[1] - before[1] < 8 << 20, (before, after)


def names() -> None:
    same((awkward.MAX_ID, awkward.MAX_ID_, awkward.VERSION), (1, 2, "1??/ \0\udcff"))
    same((awkward.user_id(), awkward.user_id_(), awkward.u00dcber()), (1, 2, 3))
    same((awkward.import_(1, 2, 3, 4), awkward.hurry(1, 2, 3, timeout=60)), (10, 6))
    same((awkward.Class(from_=1).lambda_(2), awkward.graft_mode_()), (3, "mine"))
    assert awkward.__doc__ and '"""; raise SystemExit("escaped") # \\N{' in awkward.__doc__


for case in (
    *(memory, constants, numbers, strings, binary, containers, signatures, structs, times, anything, changes),
    *(cycles, handles, errors, panics, contexts, callbacks, failing_callbacks, iterators, threads, names),
):
    case()
    same(go.graft_live_handles(), 0, case.__name__)
    print("ok", case.__name__, flush=True)
