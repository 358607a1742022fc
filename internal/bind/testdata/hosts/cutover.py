"""With `shapes`, asserts what is Python's own. Otherwise it answers lines of "KEY A B"."""

import dataclasses
import functools
import inspect
import os
import sys

import fixture


def serve(effect):
    ran = []

    @fixture.cutover(
        "sums",
        go=fixture.remainder,
        effect=effect,
        key=lambda key, a, b: key.strip("-"),
        arguments=lambda key, a, b: (a, b),
        raises={fixture.ErrZero: ZeroDivisionError},
    )
    def remainder(key, a, b):
        ran.append(1)
        if not b:
            raise ZeroDivisionError("division by zero")
        return a % b

    if os.fork():
        sys.exit(os.wait()[1] != 0)
    for line in sys.stdin:
        key, a, b = line.split()
        ran.clear()
        try:
            answer = remainder(key, int(a), b=int(b))
        except ZeroDivisionError:
            answer = "zero"
        except fixture.GoPanic:
            answer = "panic"
        except AssertionError as e:
            answer = str(e)
        print(answer, len(ran), flush=True)


@dataclasses.dataclass
class Account:
    who: str
    cents: list
    other: int = 0

    @fixture.cutover("sums", go=fixture.doubled_cents, effect="none", shape={list: tuple})
    def doubled(self):
        """Twice."""
        return tuple(2 * c for c in self.cents)


def differs(legacy, argument, text, **options):
    try:
        fixture.cutover("sums", go=fixture.doubled, effect="none", **options)(legacy)(argument)
    except AssertionError as e:
        assert text in str(e), e
    else:
        raise AssertionError(f"no mismatch with {text}")


def shapes():
    def doubled(bill={"who": "default", "cents": []}):  # noqa: B006
        return {"who": bill["who"], "cents": [2 * c for c in bill["cents"]]}

    bill = {"who": "é", "cents": [1, 2], "unknown to Go": 1}
    as_dict = fixture.cutover("sums", go=fixture.doubled, effect="none", shape=dict)(doubled)
    assert as_dict(bill=bill) == {"who": "é", "cents": [2, 4]}
    assert as_dict() == {"who": "default", "cents": []}
    assert Account("a", [3]).doubled() == (6,) and Account.doubled.__doc__ == "Twice."
    assert inspect.signature(as_dict) == inspect.signature(doubled)
    own = fixture.cutover("sums", go=fixture.doubled, effect="none", shape=Account)
    assert own(lambda b: Account(**doubled(b)))(bill) == Account("é", [2, 4])
    cached = functools.cache(lambda a, b: a % b)
    assert fixture.cutover("sums", go=fixture.remainder, effect="none")(cached)(b=3, a=7) == 1
    missing = fixture.cutover("sums", go=fixture.remainder, effect="none", raises=KeyError)
    try:
        missing(lambda a, b: {}["division by zero"])(1, 0)
    except KeyError as e:
        assert e.args == ("division by zero",)
    else:
        raise AssertionError("no KeyError")
    if os.environ.get("GRAFT_CUTOVER"):
        differs(doubled, bill, "expected Bill, not dict; see `shape`")
        differs(lambda b: {"who": "é"}, bill, "it has no 'cents'", shape=dict)
        differs(lambda b: {"who": "é", "cents": None}, bill, "$.cents", shape=dict)
        differs(lambda b: b["absent"], bill, "KeyError", shape=dict)
        differs(doubled, {"who": "", "cents": iter([1])}, "does not use up", shape=dict)
        differs(lambda b: b.update(cents=[]) or doubled(b), bill, '"cents":[1,2]', shape=dict)
    print("ok")


shapes() if sys.argv[1] == "shapes" else serve(sys.argv[1])
