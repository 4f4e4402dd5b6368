import signal
import traceback
from contextlib import closing

import pytest

from mcpkit.plugin import ConfigError, StoreError
from tests.server.stores.services import PASSWORD, Redis

redis_store = pytest.importorskip("mcpkit_redis.store")
RedisStore = redis_store.RedisStore


def told(caught):
    return "".join(traceback.format_exception(caught.value, limit=0))


@pytest.mark.parametrize(
    "url",
    [
        "redis://:hunter2/x@127.0.0.1",
        "redis://hunter2:12/x@127.0.0.1",
        "redis://hunter2:12#x@127.0.0.1",
        "redis://hunter2:12?x@127.0.0.1",
        "redis://:hunter2@127.0.0.1:port",
        "redis://:hunter2@127.0.0.1/name",
        "redis://:hunter2@[::1",
        "redis://127.0.0.1?pasword=hunter2",
        "redis://:hunter2@127.0.0.1?socket_timeout=soon",
    ],
)
def test_a_bad_url_is_refused_without_being_shown(url):
    with pytest.raises(ConfigError, match="percent-encoded") as caught:
        RedisStore(url)
    assert "hunter2" not in told(caught)


def test_a_wrong_password_is_named_but_not_shown(shared_redis):
    with pytest.raises(StoreError, match="password") as caught:
        RedisStore(shared_redis.url.replace(PASSWORD, "hunter3")).get("k")
    assert "hunter3" not in told(caught)


def test_databases_share_neither_records_nor_messages(shared_redis):
    zero, one = RedisStore(shared_redis.url), RedisStore(shared_redis.url[:-1] + "1")
    with closing(zero), closing(one), closing(one.listen("c")) as listener:
        next(listener)
        zero.put("only-zero", b"v", 9)
        zero.publish("c", b"zero")
        one.publish("c", b"one")
        assert next(filter(None, listener)) == b"one"
        assert one.get("only-zero") is None


def test_a_unix_socket(tmp_path_factory):
    path = tmp_path_factory.mktemp("r") / "s"
    with (
        Redis(path.parent, "--unixsocket", path),
        closing(RedisStore(f"redis+unix://:{PASSWORD}@{path}?db=2")) as store,
    ):
        store.put("k", b"v", 9)
        assert store.get("k") == b"v"


def test_it_fails_while_redis_is_down_and_then_recovers(tmp_path):
    with Redis(tmp_path) as service, closing(RedisStore(service.url)) as store:
        store.enqueue("q", "k", b"v", 999, 9)
        listener = store.listen("c")
        next(listener)
        service.stop()
        with pytest.raises(StoreError):
            store.get("k")
        service.start()
        with pytest.raises(StoreError):
            next(listener)
        assert store.claim(["q"], 1, 9) == [("k", b"v")]


def test_a_silent_redis_is_given_up_on(tmp_path, monkeypatch):
    with Redis(tmp_path) as service:
        listener = RedisStore(service.url).listen("c")
        next(listener)
        monkeypatch.setattr(redis_store, "PING_SECONDS", 0.1)
        monkeypatch.setattr(redis_store, "TIMEOUT_SECONDS", 0.1)
        service.process.send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(StoreError, match="stopped answering"):
                list(listener)
            with pytest.raises(StoreError, match="Timeout"):
                RedisStore(service.url).get("k")
        finally:
            service.process.send_signal(signal.SIGCONT)
