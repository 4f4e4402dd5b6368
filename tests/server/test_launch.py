"""What `mcpkit run` can be given, and how its process treats an author's libraries."""

import os
import subprocess
import sys
import textwrap

import pytest

from tests.peers import MCPKIT
from tests.server.wire import Process, text

APP = """
    import asyncio, multiprocessing, time
    from mcpkit import Server
    from .words import GREETING

    def create():
        server = Server("shop")
        server.tool(lambda: GREETING, name="hello")

        @server.tool
        async def loop() -> str:
            return type(asyncio.get_running_loop()).__module__

        server.tool(fork, name="fork_in_thread")
        server.tool(fork, name="fork_on_loop", thread=False)
        return server

    async def create_later():
        return create()

    def fork() -> int:
        child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[20])
        child.start()
        child.terminate()
        child.join()
        return child.exitcode

    def needy(config): ...
    def empty(): ...
    def broken(): raise KeyError("port")
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    (package := tmp_path_factory.mktemp("project") / "shop").mkdir()
    for name, source in {"__init__": "", "words": "GREETING = 'Hello'", "app": APP}.items():
        (package / f"{name}.py").write_text(textwrap.dedent(source))
    return package.parent


def run(project, *arguments, **variables):
    command = [*MCPKIT, "run", *arguments]
    return Process(command, project.parent, cwd=project, env=os.environ | variables)


@pytest.mark.parametrize("target", ["shop.app:create --reload", "shop/app.py:create_later"])
def test_a_factory_is_called(project, target):
    with run(project, *target.split(), MCPKIT_LOOP="asyncio") as server:
        assert text(server.call("hello")) == "Hello"
        assert text(server.call("loop")).startswith("asyncio.")
        server.finish()


@pytest.mark.parametrize(
    ("target", "problem"),
    [
        ("shop.ap:create", "nor a module"),
        ("shop.app:needy", "needs arguments"),
        ("shop.app:empty", "returned NoneType, not a Server"),
        ("shop.app:broken", "line 30: KeyError"),
    ],
)
def test_a_wrong_target_is_explained(project, target, problem):
    with run(project, target) as server:
        server.finish()
        assert (server.child.returncode, problem in server.stderr) == (1, True), server.stderr


@pytest.mark.needs("fork")
def test_a_forked_child_ends_on_terminate_and_the_server_goes_on(project):
    with run(project, "shop.app:create") as server:
        for tool in ("fork_in_thread", "fork_on_loop") * 3:
            assert server.call(tool)["structuredContent"] == -15


def test_every_client_and_the_server_work_under_nest_asyncio(tmp_path):
    source = """
        import asyncio, sys
        import nest_asyncio
        nest_asyncio.apply()
        from mcpkit import Client, Server, SyncClient

        server = Server("s")

        @server.tool
        async def nested() -> str:
            return asyncio.run(asyncio.sleep(0.01, "answer"))

        async def main(target):
            async with Client(target, timeout=30) as client:
                print((await client.call_tool("nested")).text)
                print(asyncio.run(client.call_tool("nested")).text)

        if sys.argv[1:]:
            server.run()
        else:
            asyncio.run(main([sys.executable, __file__, "serve"]))
            asyncio.run(main(server))
            with SyncClient(server) as client:
                print(client.call_tool("nested").text)
    """
    (script := tmp_path / "nested.py").write_text(textwrap.dedent(source))
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=90)
    assert (done.stdout.split(), done.stderr) == (["answer"] * 5, "")


@pytest.mark.parametrize("start", ["Thread(target=stick).start()", "Pool().submit(stick)"])
def test_a_program_goes_on_after_run_but_no_thread_delays_its_end(tmp_path, start):
    source = f"""
        import sys, time
        from concurrent.futures import ThreadPoolExecutor as Pool
        from threading import Thread
        from mcpkit import Server

        stick = lambda: time.sleep(600)
        {start}
        Server("s").run()
        time.sleep(0.3)
        print("went on", file=sys.stderr)
    """
    command = [sys.executable, "-c", textwrap.dedent(source)]
    done = subprocess.run(command, input="", capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "went on\n")


def test_a_path_in_the_home_of_no_user_is_explained(project):
    command = [*MCPKIT, "run", "~no-such-user/app.py"]
    done = subprocess.run(command, input="", capture_output=True, text=True, timeout=60)
    assert "app.py is not a file" in done.stderr
