import signal
import subprocess
import traceback
from contextlib import closing
from functools import partial

import pytest

from mcpkit.plugin import ConfigError, StoreError
from tests.peers import free_port
from tests.server.stores.services import PASSWORD, Redis, program, until

redis = pytest.importorskip("redis")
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
        "redis://:hunter2@:6379",
        "redis:///0",
        "redis+unix://:hunter2@",
    ],
)
def test_a_bad_url_is_refused_without_being_shown(url):
    with pytest.raises(ConfigError, match=r"even if it is localhost.* percent-encoded") as caught:
        RedisStore(url)
    assert "hunter2" not in told(caught)


@pytest.mark.parametrize(
    "option",
    [
        "socket_timeout=0",
        "socket_connect_timeout=inf",
        "retry=3",
        "encoding=none",
        "decode_responses=true",
        "ssl_ca_certs=absent.pem",
        "ssl_certfile=absent.pem",
        "ssl_keyfile=absent.pem",
    ],
)
def test_an_option_that_can_never_work_is_named_at_once(option):
    with pytest.raises(ConfigError, match=option.partition("=")[0]) as caught:
        RedisStore(f"rediss://:hunter2@127.0.0.1?{option}")
    assert "hunter2" not in told(caught)


def test_tls_checks_both_ends(tmp_path):
    certificate, key, locked = (tmp_path / name for name in ("certificate", "key", "locked"))
    openssl = partial(subprocess.run, check=True, capture_output=True, timeout=60)
    make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    command = [program("openssl", "openssl"), *make.split(), "subjectAltName=IP:127.0.0.1"]
    openssl([*command, "-out", certificate, "-keyout", key])
    openssl([command[0], "pkey", "-in", key, "-aes128", "-passout", "pass:word", "-out", locked])
    flags = ["--tls-port", port := free_port(), "--tls-key-file", key]
    flags += ["--tls-cert-file", certificate, "--tls-ca-cert-file", certificate]
    url = f"rediss://:{PASSWORD}@127.0.0.1:{port}/0?ssl_certfile={certificate}&ssl_keyfile={locked}"
    with pytest.raises(ConfigError, match="ssl_password"):  # OpenSSL would ask at the terminal.
        RedisStore(url)
    url += "&ssl_password=word"
    with Redis(tmp_path, *flags):
        with pytest.raises(StoreError, match="certificate verify failed"):
            RedisStore(url).get("k")
        store = RedisStore(f"{url}&ssl_ca_certs={certificate}")
        with closing(store), closing(store.listen("c")) as listener:
            next(listener)
            store.publish("c", b"heard")
            assert next(filter(None, listener)) == b"heard"
            assert store.enqueue("q", "k", b"v", 9, 9)


def test_connections_to_a_demoted_primary_are_made_afresh(tmp_path):
    """After a failover, only a new connection follows the primary's name to its new address."""
    with Redis(tmp_path) as service, closing(RedisStore(service.url)) as store:
        store.put("k", b"v", 9)
        with redis.Redis.from_url(service.url) as admin:
            admin.replicaof("127.0.0.1", service.port)
            before = {each["id"] for each in admin.client_list() if each["cmd"] == "set"}
            with pytest.raises(StoreError, match="read only"):
                store.put("k", b"v", 9)
            assert before
            until(lambda: before.isdisjoint(each["id"] for each in admin.client_list()))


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
