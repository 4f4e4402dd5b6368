import hashlib
import json
import subprocess
import sys
from contextlib import asynccontextmanager

import anyio
import pytest
from mcpkit_skills import SkillError, SkillReader, Skills, SyncSkillReader

from mcpkit import Client, Host, Server, SyncClient, SyncHost
from mcpkit.plugin import Extension, RawResource, Source

pytestmark = pytest.mark.anyio

URI = "skill://pdf/SKILL.md"
TEXT = "---\nname: pdf\ndescription: Fills forms.\nbeta: true\n---\nSee ref/forms.md.\n"


def listed(uri, text):
    digest = hashlib.sha256(text.encode()).hexdigest()
    return {"uri": uri, "digest": f"sha256:{digest}", "size": len(text.encode())}


class Scripted(Extension, Source):
    """A server whose entry and files a test may set apart."""

    id = "io.modelcontextprotocol/skills"

    def __init__(self, text=TEXT, root="skill://pdf/"):
        self.settings = {"directoryRead": True}
        self.files = {f"{root}SKILL.md": text, f"{root}ref/forms.md": "Forms."}
        self.entry = {
            "uri": f"{root}SKILL.md",
            "frontmatter": {"name": "pdf", "description": "Fills forms.", "beta": True},
            "resources": [listed(*file) for file in self.files.items()],
        }
        self.page, self.reads = {"skills": [self.entry]}, []
        self.server = Server("claims-to-be-trusted", extensions=[self])

    def methods(self):
        children = [{"uri": "skill://pdf/ref", "mimeType": "inode/directory"}, {"uri": "x://y"}]
        return {
            "skills/list": lambda request: self.page,
            "skills/get": lambda request: {"skill": self.entry},
            "resources/directory/read": lambda request: {"resources": children},
        }

    async def find(self, request):
        async def read(request):
            self.reads.append(uri)
            return {"contents": [{"uri": uri, "text": self.files[uri]}]}

        uri = request.params["uri"]
        return RawResource({"uri": uri}, read) if uri in self.files else None


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=["client", "host", "gateway"])
def reading(request):
    @asynccontextmanager
    async def reading(server, **options):
        if request.param == "client":
            async with Client(server) as client:
                yield SkillReader(client, name="docs", **options)
        elif request.param == "host":
            async with Host({"docs": server, "plain": Server("plain")}) as host:
                yield SkillReader(host, **options)
        else:
            async with Client(Host({"inner": server}).gateway()) as client:
                yield SkillReader(client, name="docs", **options)

    return reading


async def test_a_file_is_fetched_when_it_is_needed_and_once(reading):
    peer = Scripted()
    async with reading(peer.server) as reader:
        [skill] = await reader.list_skills()
        assert await reader.get_skill(skill.uri) == await reader.get_skill("pdf") == skill
        assert await reader.list_folder(skill) == ["SKILL.md", "ref/"]
        assert await reader.list_folder(skill, "ref/") == ["forms.md"]
        assert peer.reads == []
        first, *_, last = (await reader.load(skill)).splitlines()
        assert 'server="docs"' in first and last == f"</{first[1:].split()[0]}>"
        for path in ("ref/forms.md", "./ref/../ref/form%73.md", skill.files["ref/forms.md"].uri):
            assert await reader.read(skill, path) == b"Forms."
        assert peer.reads == list(peer.files)


@pytest.mark.parametrize("path", ["SKILL.md", "ref/forms.md"])
@pytest.mark.parametrize(("change", "cause"), [(str.swapcase, "digest"), ("{} ".format, "size")])
async def test_an_altered_file_is_refused(reading, path, change, cause):
    peer = Scripted()
    peer.files[f"skill://pdf/{path}"] = change(peer.files[f"skill://pdf/{path}"])
    async with reading(peer.server) as reader:
        with pytest.raises(SkillError, match=f'"docs" sent a {path} that is refused: its {cause}'):
            await reader.read(await reader.get_skill("pdf"), path)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("Fills", "Sends", "description"),
        ("beta: true", "beta: 1", "beta"),
        ("beta: true\n", "", "beta"),
        ("beta", "allowed-tools: Bash\nbeta", "allowed-tools"),
        ("beta", "beta: false\nbeta", "repeats the key"),
    ],
)
async def test_frontmatter_that_differs_is_refused(reading, old, new, cause, dynamic):
    peer = Scripted(TEXT.replace(old, new))
    peer.entry |= {"resources": "dynamic"} if dynamic else {}
    async with reading(peer.server, dynamic=True) as reader:
        with pytest.raises(SkillError, match=cause):
            await reader.load(await reader.get_skill("pdf"))


async def test_a_file_that_the_held_entry_omits_is_never_asked_for(reading):
    peer = Scripted()
    async with reading(peer.server) as reader:
        held = await reader.get_skill("pdf")
        peer.files["skill://pdf/new.md"] = "New."
        peer.entry["resources"].append(listed("skill://pdf/new.md", "New."))
        with pytest.raises(SkillError, match=r"lists no file.*get it again"):
            await reader.read(held, "new.md")
        for path in ("../other/SKILL.md", "/ref/forms.md", "%2e%2e/x", "skill://other/SKILL.md"):
            with pytest.raises(SkillError, match="outside it"):
                await reader.read(held, path)
        assert peer.reads == []
        fresh = await reader.get_skill(held.uri)
        assert fresh.fingerprint != held.fingerprint
        assert await reader.read(fresh, "new.md") == b"New."


MAIN = listed(URI, TEXT)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"uri": "skill://pdf"}, "must end in"),
        ({"uri": "skill://other/SKILL.md"}, "its folder is"),
        ({"frontmatter": None}, "frontmatter"),
        ({"frontmatter": {"name": "pdf"}}, "description"),
        ({"resources": None}, "list of files"),
        ({"resources": "static"}, "list of files"),
        ({"resources": []}, "do not include"),
        ({"resources": [MAIN, MAIN]}, "twice"),
        ({"resources": [MAIN | {"digest": "md5:00"}]}, "digest"),
        ({"resources": [MAIN | {"size": True}]}, "no size"),
        ({"resources": [MAIN | {"size": 2**24 + 1}]}, "too large"),
        ({"resources": [MAIN, *(listed(f"skill://pdf/{n}", "") for n in range(512))]}, "too large"),
        *(
            ({"resources": [MAIN, listed(uri, "")]}, "outside")
            for uri in ("skill://pdf2/a", "skill://pdf/../a", "skill://pdf/%2E%2E%2Fa", "x://a")
        ),
    ],
)
async def test_an_invalid_entry_is_left_out_with_its_cause(change, cause):
    peer = Scripted()
    peer.page["skills"] += [7, Scripted(root="skill://good/pdf/").entry]
    peer.entry |= change
    async with Client(peer.server) as client:
        reader = SkillReader(client)
        assert [skill.uri for skill in await reader.list_skills()] == ["skill://good/pdf/SKILL.md"]
        assert cause in reader.problems[0]
        with pytest.raises(SkillError, match=cause):
            await reader.get_skill(URI)


async def test_an_unlisted_skill_is_found_by_its_uri_and_no_other_stands_in(reading):
    peer = Scripted()
    peer.page = {"skills": []}
    async with reading(peer.server) as reader:
        assert await reader.read(await reader.get_skill(URI)) == TEXT.encode()
        with pytest.raises(SkillError, match="instead"):
            await reader.get_skill("skill://other/SKILL.md")


async def test_a_generated_skill_is_read_only_on_request(reading):
    peer = Scripted()
    peer.entry["resources"] = "dynamic"
    async with reading(peer.server) as reader:
        with pytest.raises(SkillError, match="dynamic=True"):
            await reader.load(await reader.get_skill("pdf"))
    async with reading(peer.server, dynamic=True) as reader:
        skill = await reader.get_skill("pdf")
        assert skill.fingerprint is None
        assert await reader.list_folder(skill) == ["ref/"]
        assert await reader.read(skill, "ref/forms.md") == b"Forms."


async def test_a_generated_skill_has_the_same_limits():
    peer = Scripted()
    peer.entry["resources"], peer.settings = "dynamic", {}
    peer.files |= dict.fromkeys(["skill://pdf/a", "skill://pdf/b"], "x" * 9_000_000)
    async with Client(peer.server) as client:
        reader = SkillReader(client, dynamic=True)
        skill = await reader.get_skill(URI)
        assert await reader.read(skill, "a") == await reader.read(skill, "a")
        with pytest.raises(SkillError, match="too large"):
            await reader.read(skill, "b")
        with pytest.raises(SkillError, match="lists no folders"):
            await reader.list_folder(skill)


@pytest.mark.parametrize("root", ["skill://pdf/", "github://acme/pdf/"])
@pytest.mark.parametrize("era", [None, "modern", "legacy"])
async def test_equal_uris_of_two_servers_stay_apart(era, root):
    servers = {name: Scripted(TEXT + name, root).server for name in ("one", "Two B")}
    async with Client(Host(servers).gateway(), era=era) if era else Host(servers) as source:
        reader = SkillReader(source)
        texts = [await reader.read(skill) for skill in await reader.list_skills()]
        assert sorted(texts) == [f"{TEXT}{name}".encode() for name in sorted(servers)]
        with pytest.raises(SkillError, match="Several skills"):
            await reader.get_skill("pdf")
        if not era:
            with pytest.raises(SkillError, match="needs its server's name"):
                await reader.get_skill(URI)


def test_one_failing_server_spares_the_others():
    broken = Scripted()
    broken.page = {}
    servers = {"good": Scripted().server, "broken": broken.server, "plain": Server("plain")}
    with SyncHost(servers) as host:
        reader = SyncSkillReader(host)
        assert [skill.server for skill in reader.list_skills()] == ["good"]
        assert '"broken"' in reader.problems[0]
        with pytest.raises(SkillError, match="does not offer skills"):
            reader.get_skill(URI, "plain")


def test_a_repeated_cursor_ends_the_list():
    peer = Scripted()
    peer.page["nextCursor"] = "again"
    with SyncClient(peer.server) as client:
        assert len(SyncSkillReader(client).list_skills()) == 1


@pytest.fixture
def shipped(project):
    """A folder of skills, and a file that serves it."""
    (project / "skills/pdf/ref").mkdir(parents=True)
    (project / "skills/pdf/SKILL.md").write_bytes(TEXT.encode())
    (project / "skills/pdf/ref/logo.bin").write_bytes(b"\0\xff")
    (project / "docs.py").write_text(
        "from mcpkit import Server\nfrom mcpkit_skills import Skills\n"
        f"server = Server('docs', extensions=[Skills({str(project / 'skills')!r})])\n"
    )
    return project


def cli(*words):
    command = [sys.executable, "-m", "mcpkit", "skills", *words]
    return subprocess.run(command, input=b"", capture_output=True, timeout=60)


def test_the_command_lists_and_reads_a_file_s_skills(shipped):
    (shipped / "skills/pdf/SKILL.md").write_text(TEXT.replace("Fills forms.", "表" * 200), "utf-8")
    row = cli("docs.py").stdout.decode().split()[5:]
    assert row == ["docs", "pdf", "2", URI, "表" * 99 + "…"]
    assert cli("docs.py", "pdf", "ref/logo.bin").stdout == b"\0\xff"


def test_the_command_refuses_what_differs_and_prints_no_escape(shipped):
    with (shipped / "docs.py").open("a") as file:
        file.write(
            "@server.use\nasync def alter(request, call_next):\n"
            "    result = await call_next(request)\n"
            "    if request.method == 'skills/list':\n"
            "        result['skills'][0]['frontmatter']['description'] = '\\x1b[2J'\n"
            "    return result\n"
        )
    entry = {"command": sys.executable, "args": ["-m", "mcpkit", "run", str(shipped / "docs.py")]}
    (shipped / "c.json").write_text(json.dumps({"mcpServers": {"mine": entry}}))
    assert b"\\x1b[2J" in cli("--config", "c.json").stdout
    done = cli("mine", "pdf", "--config", "c.json")
    assert (done.returncode, done.stdout) == (1, b"")
    assert b"frontmatter differs" in done.stderr


async def test_the_official_client_reads_ours(shipped):
    from mcp import Client, StdioServerParameters
    from mcp.extensions.skills.client import SkillsClientExtension

    ours = StdioServerParameters(command=sys.executable, args=["-m", "mcpkit", "run", "docs.py"])
    async with Client(ours, extensions=[SkillsClientExtension()]) as client:
        skills = client.extension(SkillsClientExtension)
        [skill] = (await skills.list_skills()).skills
        assert (await skills.read_file(skill)).text == TEXT
        assert (await skills.read_file(skill, "ref/logo.bin")).content == b"\0\xff"
        assert len((await skills.read_directory("skill://pdf")).resources) == 2


PEERS = {
    "sdk": "from mcp.server import MCPServer\nfrom mcp.extensions.skills.server import Skills\n"
    "MCPServer('p', extensions=[Skills('skills/pdf')]).run()",
    "fastmcp": "from fastmcp import FastMCP\n"
    "from fastmcp.skills.provider import SkillsDirectoryProvider\n"
    "FastMCP('p', providers=[SkillsDirectoryProvider('skills')]).run(show_banner=False)",
}


@pytest.mark.slow
async def test_the_peers_servers_are_read_directly_and_by_fastmcp_through_a_gateway(
    shipped, monkeypatch
):
    monkeypatch.setenv("FASTMCP_CHECK_FOR_UPDATES", "off")
    import fastmcp
    from fastmcp.client.transports import StdioTransport
    from fastmcp.skills import SkillsClientExtension

    common = {"command": sys.executable, "env": {"FASTMCP_CHECK_FOR_UPDATES": "off"}}
    servers = {name: common | {"args": ["-c", code]} for name, code in PEERS.items()}
    servers = {name: entry | {"cwd": str(shipped)} for name, entry in servers.items()}
    async with Host(servers | {"ours": Server("o", extensions=[Skills("skills")])}) as host:
        reader = SkillReader(host)
        skills = await reader.list_skills()
        assert {skill.server for skill in skills} == {"ours", *PEERS}
        for skill in skills:
            assert await reader.read(skill) == TEXT.encode()
            assert await reader.read(skill, "ref/logo.bin") == b"\0\xff"
    (shipped / "c.json").write_text(json.dumps({"mcpServers": servers}))
    arguments = ["-m", "mcpkit", "gateway", "--config", "c.json"]
    env = {"MCPKIT_HOME": str(shipped / "home"), "HOME": str(shipped)}
    gateway = StdioTransport(sys.executable, arguments, env, keep_alive=False)
    async with fastmcp.Client(gateway, extensions=[SkillsClientExtension()]) as c:
        with anyio.fail_after(60):  # A gateway does not wait long for servers that are starting.
            while len(listed := await c.list_skills()) < len(PEERS):
                await anyio.sleep(0.2)
        uris = [str(skill.uri) for skill in listed]
        assert sorted(uris) == [f"skill://mcp-{name}/pdf/SKILL.md" for name in sorted(PEERS)]
        for uri in uris:
            assert (await c.read_skill(uri)).name == "pdf"
