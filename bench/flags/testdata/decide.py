"""Prints the microseconds that a decision takes in each SDK, for each round, as JSON.

Neither sends events. Optimizely's is told not to make them, and gets no logger.
"""

import json
import pathlib
import sys
import time

import graft_flags
from optimizely import optimizely
from optimizely.decision.optimizely_decide_option import OptimizelyDecideOption

ROUNDS = 15
TURNS = 20  # in a round: of all the users for graft, and of a share for Optimizely

users = [
    (f"user-{n}", {"country": "SE" if n % 4 == 0 else "NO", "age": 15 + n % 50})
    for n in range(2000)
]
ours = graft_flags.Client(sys.argv[1], cache="off")
theirs = optimizely.Optimizely(
    pathlib.Path(sys.argv[1]).read_text(),
    default_decide_options=[OptimizelyDecideOption.DISABLE_DECISION_EVENT],
)

for user, attributes in users:
    a = ours.decide("greeting", user, attributes)
    b = theirs.create_user_context(user, attributes).decide("greeting")
    if (a.enabled, a.rule, a.variables) != (b.enabled, b.rule_key, b.variables):
        sys.exit(f"the SDKs disagree on {user}")


def time_round() -> dict[str, float]:
    own = other = 0.0
    for turn in range(TURNS):
        share = users[turn * len(users) // TURNS : (turn + 1) * len(users) // TURNS]
        start = time.perf_counter()
        for user, attributes in users:
            ours.decide("greeting", user, attributes)
        middle = time.perf_counter()
        for user, attributes in share:
            theirs.create_user_context(user, attributes).decide("greeting")
        own, other = own + middle - start, other + time.perf_counter() - middle
    return {
        "graft": own * 1e6 / len(users) / TURNS,
        "optimizely": other * 1e6 / len(users),
    }


print(json.dumps([time_round() for _ in range(ROUNDS)]))
theirs.close()
