"""What every store must do. Two connections stand for two replicas."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice

import pytest

from mcpkit.plugin.manager import plugins
from tests.server.stores.services import until

LONG = 1000


def connection(url):
    return closing(plugins().find("mcpkit_stores", url.partition(":")[0], "store").open(url))


@pytest.fixture
def one(store_url):
    with connection(store_url) as store:
        yield store


@pytest.fixture
def other(store_url):
    with connection(store_url) as store:
        yield store


def keys(claimed):
    return [key for key, _ in claimed]


@pytest.mark.parametrize("value", [b"", b"\x00\xff\r\n", b"x" * 3_000_000], ids=len)
def test_a_record_is_seen_replaced_and_deleted(one, other, value):
    key = "é ' \" * {x}"
    assert other.get(key) is None
    one.put(key, b"first", LONG)
    one.put(key, value, LONG)
    assert other.get(key) == value
    other.delete(key)
    other.delete(key)
    assert one.get(key) is None


def test_records_expire(one):
    one.put("brief", b"1", 0.05)
    one.put("lasting", b"1", LONG)
    until(lambda: one.get("brief") is None)
    assert not one.swap("brief", b"1", b"2", LONG)
    assert one.get("lasting") == b"1"


def test_swap_needs_the_old_value_and_sets_the_lifetime(one):
    assert not one.swap("k", b"", b"new", LONG)
    one.put("k", b"old", LONG)
    assert not one.swap("k", b"wrong", b"new", LONG)
    assert one.get("k") == b"old"
    assert one.swap("k", b"old", b"new", LONG)
    assert one.swap("k", b"new", b"new", 0.05)
    until(lambda: one.get("k") is None)


def test_racing_swaps_lose_nothing(one, other):
    one.put("count", b"0", LONG)

    def add(store):
        while not store.swap("count", old := store.get("count"), b"%d" % (int(old) + 1), LONG):
            pass

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add, [one, other] * 50))
    assert one.get("count") == b"100"


def test_claims_go_by_due_time_across_the_named_queues(one, other):
    for queue, key in [("a", "z"), ("b", "y"), ("c", "x"), ("a", "w")]:
        assert one.enqueue(queue, key, key.encode(), LONG, 10)
        time.sleep(0.003)
    assert other.claim(["a", "b"], 2, LONG) == [("z", b"z"), ("y", b"y")]
    assert keys(one.claim(["a", "b"], 9, LONG)) == ["w"]
    assert one.claim(["a", "b"], 9, LONG) == []
    assert one.get("z") == b"z"


def test_racing_claims_hand_out_each_record_once(one, other):
    for number in range(100):
        one.enqueue("q", str(number), b"v", LONG, 100)
    with ThreadPoolExecutor(6) as pool:
        batches = pool.map(lambda store: keys(store.claim(["q"], 3, LONG)), [one, other] * 20)
    assert sorted(int(key) for batch in batches for key in batch) == list(range(100))


def test_a_lease_lapses_unless_a_swap_renews_it(one, other):
    one.enqueue("q", "renewed", b"1", LONG, 9)
    one.enqueue("q", "dropped", b"1", LONG, 9)
    assert len(one.claim(["q"], 9, 0.05)) == 2
    assert one.swap("renewed", b"1", b"2", LONG, "q", LONG)
    assert not one.swap("renewed", b"1", b"3", LONG, "q", 0)
    assert keys(until(lambda: other.claim(["q"], 9, LONG))) == ["dropped"]
    assert one.swap("renewed", b"2", b"3", LONG, "q", 0)
    assert other.claim(["q"], 9, LONG) == [("renewed", b"3")]


def test_a_queue_is_bounded_until_a_record_leaves_it(one, other):
    with ThreadPoolExecutor(6) as pool:
        stores = enumerate([one, other] * 10)
        taken = list(pool.map(lambda p: p[1].enqueue("q", str(p[0]), b"1", LONG, 3), stores))
    assert taken.count(True) == 3
    assert one.get(str(taken.index(False))) is None
    left = str(taken.index(True))
    assert one.swap(left, b"1", b"done", LONG, "q")
    assert one.get(left) == b"done"
    assert one.enqueue("q", "next", b"1", LONG, 3)
    assert left not in keys(one.claim(["q"], 9, LONG))


def test_an_expired_record_frees_its_place(one):
    one.enqueue("q", "lasting", b"1", LONG, 2)
    one.enqueue("q", "brief", b"1", 0.05, 2)
    until(lambda: one.get("brief") is None)
    assert keys(one.claim(["q"], 9, LONG)) == ["lasting"]
    assert one.enqueue("q", "next", b"1", LONG, 2)


def test_every_listener_gets_its_channel_in_order_from_now_on(one, other):
    one.publish("news", b"too early")
    sent = [b"", b"\x00\n", *(b"%d" % number for number in range(250))]
    with closing(one.listen("news")) as near, closing(other.listen("news")) as far:
        assert next(near) is next(far) is None
        for message in sent:
            one.publish("sport", b"elsewhere")
            one.publish("news", message)
        for listener in (near, far):
            assert list(islice((m for m in listener if m is not None), len(sent))) == sent
        assert next(far) is None
