"""The runner for the Python of docs/porting.md."""

import json
import re
import sys
from types import CodeType


def attempt(setup: CodeType, value: CodeType) -> str:
    names: dict[str, object] = {"json": json, "re": re}
    try:
        exec(setup, names)  # noqa: S102
        result = eval(value, names)
    except (ArithmeticError, LookupError, TypeError, ValueError):
        return "fails"
    return json.dumps(result)


page = json.load(sys.stdin)
for claim in page["claims"]:
    where = f"porting.md:{claim['line']}"
    before = compile(page["code"] + claim["setup"], where, "exec")
    expression = compile(claim["value"], where, "eval")
    results = {attempt(before, expression) for _ in range(100)}
    print("varies" if len(results) > 1 else results.pop())
