"""The nightly job on RQ and on Dramatiq, with a cache in Redis. Workers import this, with `BENCH_REDIS` set.

Each is at its best: connections are kept, RQ does not fork, and a record and its result share a round trip.
"""

import json
import os
import time

import dramatiq
import redis
import rq
import urllib3
from dramatiq.brokers.redis import RedisBroker

from bench._records_api import TOKEN

ATTEMPTS = 5
URL = os.environ["BENCH_REDIS"]

store = redis.Redis.from_url(URL)
web = urllib3.PoolManager(maxsize=8, retries=False, headers={"Authorization": f"Bearer {TOKEN}"})
dramatiq.set_broker(RedisBroker(client=store))


class Busy(Exception):
    pass


def read_record(night: str, uri: str) -> None:
    with store.pipeline(transaction=False) as writes:
        if (body := store.get(uri)) is None:
            reply = web.request("GET", uri)
            if reply.status == 429:
                raise Busy(int(reply.headers["Retry-After"]))
            if reply.status != 200:
                store.hset(night, uri, json.dumps({"error": reply.status}))
                return
            writes.set(uri, body := reply.data)
        writes.hset(night, uri, json.dumps(round(json.loads(body)["cents"] / 100))).execute()


@dramatiq.actor(max_retries=ATTEMPTS - 1)
def on_dramatiq(night: str, uri: str) -> None:
    try:
        read_record(night, uri)
    except Busy as busy:
        raise dramatiq.Retry(delay=1000 * busy.args[0]) from None


def on_rq(night: str, uri: str) -> rq.Retry | None:
    try:
        return read_record(night, uri)
    except Busy as busy:
        return rq.Retry(ATTEMPTS - 1, busy.args[0])


def run_on_dramatiq(night: str, uris: list[str]) -> list[object]:
    for uri in uris:
        on_dramatiq.send(night, uri)
    return _results(night, uris)


def run_on_rq(night: str, uris: list[str]) -> list[object]:
    rq.Queue(connection=store).enqueue_many(
        [rq.Queue.prepare_data(on_rq, (night, uri), result_ttl=0) for uri in uris]
    )
    return _results(night, uris)


def _results(night: str, uris: list[str]) -> list[object]:
    deadline = time.monotonic() + 30 + len(uris) / 20
    while store.hlen(night) < len(uris):
        assert time.monotonic() < deadline, "the workers have stopped"
        time.sleep(0.02)
    return [result for result in map(json.loads, store.hvals(night)) if isinstance(result, int)]
