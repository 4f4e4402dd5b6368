"""Servers over stdio. In each round the contenders take turns at each measure."""

from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from statistics import median
from time import perf_counter

from benchmarks.driver import Child, contender, order, request, value
from benchmarks.workload import ROW_COUNT, TOOL_COUNT

# Many short turns, so that a change in the machine's speed falls on all contenders alike.
ROUNDS = 27
STARTS = 9
# A turn is sized to last about this long, so that quick servers are timed as well as slow ones.
TURN_SECONDS = 0.08
DELIVERY = [{"sku": f"sku-{n}", "count": 2, "price": n / 4} for n in range(ROW_COUNT)]


def calls(child, era, count, name, arguments):
    """Seconds a call, and each call's value. `arguments` takes the call's number."""
    made = [request(n, "tools/call", era, name=name, arguments=arguments(n)) for n in range(count)]
    seconds, found = child.one_by_one(made)
    return seconds, list(map(value, found))


def quoting(name, child, era, count):
    seconds, quotes = calls(child, era, count, name, order)
    assert quotes == [{"customer": f"c{n}", "items": 2, "total": 5.5} for n in range(count)]
    return seconds


def delivering(child, era, count):
    seconds, totals = calls(child, era, count, "restock", lambda n: {"lines": DELIVERY})
    assert totals == [2 * ROW_COUNT] * count
    return seconds


def stocktaking(child, era, count):
    seconds, stocks = calls(child, era, count, "stock", lambda n: {})
    assert all([row["count"] - 1 for row in rows] == list(range(ROW_COUNT)) for rows in stocks)
    return seconds


def listing(child, era, count):
    seconds, found = child.one_by_one([request(n, "tools/list", era) for n in range(count)])
    assert all(len(result["tools"]) == TOOL_COUNT for result in found)
    return seconds


MEASURES = {
    "call": partial(quoting, "quote"),
    "in a thread": partial(quoting, "quote_in_thread"),
    "argument": delivering,
    "result": stocktaking,
    "list": listing,
}


def timed(names, era, measures=MEASURES) -> dict[str, dict[str, float]]:
    """Median seconds, by measure and contender."""
    samples = defaultdict(lambda: defaultdict(list))
    with ExitStack() as stack:
        children = {name: stack.enter_context(Child(contender(name))) for name in names}
        for child in children.values():
            child.begin(era)
        for title, run in measures.items():
            warmed = {n: min(run(c, era, 10), run(c, era, 10)) for n, c in children.items()}
            for _ in range(ROUNDS):
                for name, child in children.items():
                    count = max(5, min(2000, int(TURN_SECONDS / warmed[name])))
                    samples[title][name].append(run(child, era, count))
    return medians(samples)


def started(names, era) -> dict[str, dict[str, float]]:
    """Seconds from spawning, through a list, to a call's result; and megabytes after that."""
    samples = defaultdict(lambda: defaultdict(list))
    for _ in range(STARTS):
        for name in names:
            began = perf_counter()
            with Child(contender(name)) as child:
                child.begin(era)
                listing(child, era, 1)
                quoting("quote", child, era, 1)
                samples["start"][name].append(perf_counter() - began)
                samples["memory"][name].append(child.megabytes())
    return medians(samples)


def medians(samples):
    return {title: {n: median(v) for n, v in found.items()} for title, found in samples.items()}
