"""The Python host of TestAClientWorksAndPollsAcrossFork."""

import dataclasses
import os
import signal
import sys
import time

import graft_flags

datafile, events = sys.argv[1:]
client = graft_flags.Client(datafile, events=events, poll=0.02)


def await_later() -> None:
    signal.alarm(120)
    while client.flags() != ["later"]:
        time.sleep(0.01)
    assert client.enabled("later", "bob", None)


variables = {"text": "hei på deg", "limit": 10, "ratio": 0.5, "loud": True}
assert client.decide("greeting", "bob", {"country": "NO", "age": 33}) == (
    graft_flags.Decision(
        True, "on", "adults", "targeted", variables | {"sizes": [1, 2]}
    )
)
assert client.decide("nothing", "bob", None) == graft_flags.Decision(
    False, "", "", "not-found", {}
)
texts = {"country": "NO", "age": "33"}
assert not client.enabled("greeting", "bob", texts)
assert dataclasses.replace(client, untyped=True).enabled("greeting", "bob", texts)
assert client.status().digest and not client.status().problem
try:
    graft_flags.Client(datafile + ".missing").open()
    sys.exit("a missing datafile opened")
except graft_flags.GoError as error:
    assert "no such file" in str(error)

if os.fork() == 0:
    assert client.enabled("staff", "ann", None)
    os.rename(datafile + ".next", datafile)
    await_later()
    client.track("bought", "ann", None, {"revenue": 1200})
    client.close()
    sys.exit()
assert os.wait()[1] == 0
await_later()
client.close()
print("ok")
