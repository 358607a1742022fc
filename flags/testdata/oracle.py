"""Answers as Optimizely's SDK does, offline.

Reads lines of {"datafile", "cases"} and prints a line for each case.
"""

import gc
import importlib
import json
import logging
import sys
from typing import Any

SDK_VERSION = "5.7.0"

encode = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode


class Dispatcher:
    """Keeps the batches that the SDK would send."""

    def __init__(self) -> None:
        self.batches: list[Any] = []

    def dispatch_event(self, event: Any) -> None:
        self.batches.append(event.params)


class Silent:
    """A logger that costs nothing."""

    def debug(self, *args: Any) -> None:
        pass

    info = warning = error = exception = debug


def answer(client: Any, case: dict[str, Any]) -> dict[str, Any]:
    user, attributes = case["user"], case["attributes"]
    options = [] if case["events"] else ["DISABLE_DECISION_EVENT"]
    context = client.create_user_context(user, attributes)
    decision = context.decide(case["flag"], options)
    result = {
        "decision": {
            "enabled": decision.enabled,
            "variation": decision.variation_key,
            "rule": decision.rule_key,
            "variables": decision.variables,
        }
    }
    if case["events"]:
        result["experiment"] = client.activate(case["experiment"], user, attributes)
        client.track(case["event"], user, attributes, case["tags"])
    return result


def main() -> None:
    # Imported by name, so that the type checker does not need the SDK.
    sdk = importlib.import_module("optimizely.optimizely")
    settings = importlib.import_module("optimizely.helpers.sdk_settings")
    processors = importlib.import_module("optimizely.event.event_processor")
    version = importlib.import_module("optimizely.version").__version__
    if version != SDK_VERSION:
        sys.exit(f"optimizely-sdk is {version}, not {SDK_VERSION}")
    logging.disable()
    gc.set_threshold(100_000)
    for number, line in enumerate(sys.stdin.buffer):
        job = json.loads(line)
        dispatcher = Dispatcher()
        client = sdk.Optimizely(
            datafile=job["datafile"],
            skip_json_validation=number >= 10,  # Validation is slow.
            event_dispatcher=dispatcher,
            event_processor=processors.ForwardingEventProcessor(dispatcher),
            settings=settings.OptimizelySdkSettings(odp_disabled=True),
        )
        if client.config_manager.get_config() is None:
            sys.exit("the SDK refused this datafile: " + job["datafile"])
        service = client.decision_service
        client.logger = service.logger = Silent()
        client.config_manager.get_config().logger = Silent()
        print("\n".join(encode(answer(client, case)) for case in job["cases"]))
        print(encode(dispatcher.batches))


if __name__ == "__main__":
    main()
