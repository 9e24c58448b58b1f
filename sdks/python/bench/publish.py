"""Prints events a second. sdks/bench runs it."""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from setline import Setline

size, callers, seconds = int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
client = Setline()
event = {"user": "acme", "event_type": "invoice.paid", "payload": json.loads(os.environ["PAYLOAD"])}


def publish() -> int:
    if size > 1:
        return sum(result.id is not None for result in client.event.publish_batch("bench", [event] * size))
    client.event.publish("bench", **event)
    return 1


def caller(deadline: float) -> int:
    accepted = 0
    while time.monotonic() < deadline:
        accepted += publish()
    return accepted


started = time.monotonic()
with ThreadPoolExecutor(callers) as pool:
    print(sum(pool.map(caller, [started + seconds] * callers)) / (time.monotonic() - started))
