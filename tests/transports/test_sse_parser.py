from hypothesis import given
from hypothesis import strategies as st

from mcpkit.protocol.sse import Event, EventParser

lines = st.text(st.characters(codec="utf-8", exclude_characters="\r\n"), min_size=1).map(str.encode)


def parse(stream, size, parser=None):
    parser = parser or EventParser()
    return [e for at in range(0, len(stream), size) for e in parser.feed(stream[at : at + size])]


@given(
    st.lists(st.lists(lines, min_size=1, max_size=3), max_size=4),
    st.sampled_from([b"\n", b"\r", b"\r\n"]),
    st.integers(1, 30),
)
def test_events_survive_any_line_ending_and_any_cut(events, end, size):
    blocks = [b"".join(b"data: " + line + end for line in event) + end for event in events]
    stream = b"\xef\xbb\xbf" + (b": comment" + end).join(blocks)
    assert parse(stream, size) == [Event("message", b"\n".join(event)) for event in events]


@given(
    st.lists(st.sampled_from([b"data", b"id", b"retry", b":", b" ", b"\r", b"\n", b"1", b"\xff"])),
    st.integers(1, 9),
)
def test_cuts_never_change_the_meaning(parts, size):
    stream = b"".join(parts)
    assert parse(stream, size) == parse(stream, len(stream) + 1)


def test_only_a_finished_event_moves_the_point_of_resumption():
    parser = EventParser()
    stream = b"id: 1\nretry: 250\nevent: endpoint\ndata:/x\n\nid: 2\ndata: half"
    assert parser.feed(stream) == [Event("endpoint", b"/x")]
    parser.restart()
    assert parser.feed(b"data: whole\n\n") == [Event("message", b"whole")]
    assert (parser.last_id, parser.retry) == (b"1", 0.25)


@given(st.integers(1, 9000))
def test_an_oversized_event_keeps_its_ends_and_spares_the_next(size):
    stream = b"data: <" + b"x" * 8000 + b">\n\ndata: next\n\n"
    large, small = parse(stream, size, EventParser(2000))
    assert (large.oversized, large.data[:1], large.data[-1:]) == (True, b"<", b">")
    assert len(large.data) < 2000
    assert small == Event("message", b"next")
