"""Servers over stdio. In each round the contenders take turns at each measure."""

from collections import defaultdict
from contextlib import ExitStack
from statistics import median
from time import perf_counter

from benchmarks.driver import Child, call, contenders, request, results, value

ROUNDS = 7
STARTS = 21
PIPELINED = 3000
# A turn is sized to last about this long, so that quick servers are timed as well as slow ones.
TURN_SECONDS = 0.3


def adding(name):
    def run(child, count):
        seconds, found = child.one_by_one([call(n, name, a=n, b=1) for n in range(count)])
        assert list(map(value, found)) == list(range(1, count + 1))
        return seconds

    return run


def pipelined(child, _):
    seconds, found = child.all_at_once([call(n, "add", a=n, b=1) for n in range(PIPELINED)])
    assert list(map(value, found)) == list(range(1, PIPELINED + 1))
    return seconds


def listing(child, count):
    seconds, found = child.one_by_one([request(n, "tools/list") for n in range(count)])
    assert all(len(result["tools"]) == 20 for result in found)
    return seconds


def rows(child, count):
    seconds, found = child.one_by_one([call(n, "rows") for n in range(count)])
    assert all([row["id"] for row in value(result)] == list(range(1000)) for result in found)
    return seconds


MEASURES = {
    "round trip": adding("add"),
    "in a thread": adding("add_in_thread"),
    "pipelined": pipelined,
    "list": listing,
    "rows": rows,
}


def measure(names=None) -> dict[str, dict[str, float]]:
    """Medians by measure and contender: seconds, and megabytes for "memory"."""
    commands = {name: argv for name, argv in contenders().items() if not names or name in names}
    samples = defaultdict(lambda: defaultdict(list))
    with ExitStack() as stack:
        children = {name: stack.enter_context(Child(argv)) for name, argv in commands.items()}
        for child in children.values():
            listing(child, 1)
        for title, run in MEASURES.items():
            warmed = {name: min(run(child, 10), run(child, 10)) for name, child in children.items()}
            for _ in range(ROUNDS):
                for name, child in children.items():
                    count = max(5, min(2000, int(TURN_SECONDS / warmed[name])))
                    samples[title][name].append(run(child, count))
    for _ in range(STARTS):
        for name, argv in commands.items():
            began = perf_counter()
            with Child(argv) as child:
                child.send(request(0, "tools/list"))
                reply = child.process.stdout.readline()
                samples["start"][name].append(perf_counter() - began)
                _, (added,) = child.one_by_one([call(0, "add", a=1, b=2)])
                samples["first call"][name].append(perf_counter() - began)
                samples["memory"][name].append(child.megabytes())
            assert value(added) == 3
            assert len(results([reply])[0]["tools"]) == 20
    return {title: {n: median(v) for n, v in found.items()} for title, found in samples.items()}
