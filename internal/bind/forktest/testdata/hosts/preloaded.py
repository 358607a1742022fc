"""Uses Go in the master. Answers as app.psgi does."""

import importlib
import os
from typing import Any

probe: Any = importlib.import_module("probe")
probe.churn()
masters_box = probe.new_box(1)


def app(request: dict[str, str], respond: Any) -> list[bytes]:
    value = probe.new_box(int(request["QUERY_STRING"])).value()
    respond("200 OK", [])
    return [f"{value} {os.getpid()} {os.getppid()} {probe.pid()}".encode()]
