import hashlib
import os
import random
import sys

import pytest
from mcpkit_skills import SkillError, Skills, SyncSkillReader

from mcpkit import DefinitionError, Identity, ProtocolError, Server, SyncClient

HEAD = "---\nname: {}\ndescription: Does things.\n---\n"
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs links and pipes")


def write(top, files):
    for name, data in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return top


def connect(*folders, **options):
    return SyncClient(Server("docs", extensions=[Skills(*folders)]), **options)


def frontmatter(tmp_path, data):
    with connect(write(tmp_path, {"a/SKILL.md": data})) as client:
        reader = SyncSkillReader(client)
        [skill] = reader.list_skills()
        assert reader.read(skill) == (tmp_path / "a/SKILL.md").read_bytes()
        return skill.frontmatter


@pytest.mark.parametrize("era", ["modern", "legacy"])
def test_every_file_is_served_byte_for_byte(tmp_path, era):
    files = {
        "SKILL.md": "\ufeff" + HEAD.format("pdf").replace("\n", "\r\n"),
        "logo.png": b"\x89PNG\0\xff",
        "empty": "",
        "ref/50% #1 {x}.md": "caf\xe9\r\n",
        "ref/latin.txt": b"caf\xe9",
    }
    write(tmp_path / "acme/pdf", files | {".env": "KEY=1", "__pycache__/a.pyc": "", "a.md~": ""})
    with connect(write(tmp_path, {"README.md": "", "_drafts/x.md": ""}), era=era) as client:
        reader = SyncSkillReader(client)
        [skill] = reader.list_skills()
        assert (skill.uri, skill.files.keys()) == ("skill://acme/pdf/SKILL.md", files.keys())
        assert reader.get_skill(skill.uri) == skill
        for path, file in skill.files.items():
            data = (tmp_path / "acme/pdf" / path).read_bytes()
            assert reader.read(skill, path) == data
            assert file.digest == "sha256:" + hashlib.sha256(data).hexdigest()
        [main] = [one for one in client.list_resources() if one.uri == skill.uri]
        assert (main.name, main.description) == ("pdf", "Does things.")
        assert main.mime_type == "text/markdown"
        for uri in ("skill://acme/pdf/.env", "skill://acme/pdf/../../README.md"):
            with pytest.raises(ProtocolError):
                client.read_resource(uri)


def test_folders_are_read_one_level_at_a_time(tmp_path):
    write(tmp_path, {"x/a/SKILL.md": HEAD.format("a"), "x/a/ref/deep/b.md": ""})
    with connect(tmp_path) as client:

        def read(uri):
            found = client.request("resources/directory/read", {"uri": uri})["resources"]
            return {one["uri"]: one["mimeType"] for one in found}

        assert read("skill://x") == {"skill://x/a": "inode/directory"}
        assert read("skill://x/a") == {
            "skill://x/a/SKILL.md": "text/markdown",
            "skill://x/a/ref": "inode/directory",
        }
        for method in ("resources/directory/read", "skills/get"):
            for uri in ("skill://x/a/", "skill://x/a/ref/deep/b.md", "skill://no", None, []):
                with pytest.raises(ProtocolError) as caught:
                    client.request(method, {"uri": uri})
                assert caught.value.code == -32602


def test_a_nested_skill_is_listed_and_a_template_is_only_a_file(tmp_path, caplog):
    files = {"SKILL.md": HEAD.format("a"), "b/SKILL.md": HEAD.format("b"), "form/SKILL.md": "TODO"}
    with connect(write(tmp_path / "a", files)) as client:
        listed = {s.uri: set(s.files) for s in SyncSkillReader(client).list_skills()}
    assert listed == {"skill://a/SKILL.md": set(files), "skill://a/b/SKILL.md": {"SKILL.md"}}
    assert "not as a skill" in caplog.text


def test_a_long_list_has_pages(tmp_path):
    write(tmp_path, {f"s{n}/SKILL.md": HEAD.format(f"s{n}") for n in range(101)})
    with connect(tmp_path) as client:
        assert len(client.request("skills/list")["skills"]) == 50
        assert len(SyncSkillReader(client).list_skills()) == 101
        with pytest.raises(ProtocolError, match="cursor"):
            client.request("skills/list", {"cursor": {}})


def test_an_edit_after_the_start_never_breaks_a_digest(tmp_path):
    with connect(write(tmp_path, {"a/SKILL.md": HEAD.format("a")})) as client:
        write(tmp_path, {"a/SKILL.md": "changed"})
        reader = SyncSkillReader(client)
        assert reader.read(reader.get_skill("a")).decode() == HEAD.format("a")


def test_values_are_typed_as_in_yaml_1_2(tmp_path):
    values = {"no": "no", "2026-01-01": "2026-01-01", "1:30": "1:30", "010": 10, "0x1f": 31}
    values |= {"1e3": 1000.0, "TRUE": True, "~": None, "'1'": "1", "1_0": "1_0", "a\tb": "a\tb"}
    values |= {"[1, {on: off}]": [1, {"on": "off"}], ">-\n  a\n  ---\n  b": "a --- b"}
    lines = "".join(f"{n}: {text}\n" for n, text in enumerate(values))
    found = frontmatter(tmp_path, f"--- \nname: a\ndescription: d\n{lines}---")
    assert [found[str(n)] for n in range(len(values))] == list(values.values())


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("", "very first line"),
        ("\n" + HEAD.format("a"), "very first line"),
        ("---\nname: a\n", "never ends"),
        ("---\n---\n", "must be lines such as"),
        (HEAD.format("a").encode("utf-16"), "Save the file as UTF-8"),
        (HEAD.format("a").encode("utf-16-le"), "Save the file as UTF-8"),
        (HEAD.format("a").encode() + b"caf\xe9", "line 5 is not UTF-8"),
        (HEAD.format("a").replace("\n", "\r"), "bare CR"),
        ("---\nname: a\ndescription: Use when: asked\n---\n", "line 3.*put quotes"),
        ("---\nName: a\ndescription: d\n---\n", 'needs a "name"'),
        ("---\nname: a\ndescription: ' '\n---\n", 'needs a "description"'),
        ("---\nname: a\ndescription: [TODO]\n---\n", "must be text"),
        (f"---\nname: a\ndescription: {'x' * 1025}\n---\n", "1,025 characters"),
        *((HEAD.format(name), "single inner hyphens") for name in ("A", "a--b", "a_b", "a" * 65)),
        (HEAD.format("b"), "its folder is 'a'"),
        (HEAD.format("a\nname: a"), "line 3 repeats the key"),
        (HEAD.format("&n a\nx: *n"), "alias"),
        (HEAD.format("!!python/object/apply:os.getcwd []"), "tag"),
        (HEAD.format("a\nx: .inf"), "JSON cannot carry"),
        (HEAD.format("a\nx: {{y}}"), "key that is not text"),
        (HEAD.format("a\u2028x: 1"), "invisible character"),
        (HEAD.format("a\nx: \x1b[1m"), "line 3 holds the invisible character"),
        (HEAD.format("a\nx: \uffff"), "YAML forbids"),
        (HEAD.format("a\nx:\xa0y"), "line 3 has a no-break space"),
        (HEAD.format("a\nx:\n\xa0\xa0y: 1"), "line 4 has a no-break space"),
        (HEAD.format("a\nx: " + "[" * 40 + "]" * 40), "levels deep"),
        (HEAD.format("a\nx: " + "y" * 70_000), "over 65,536"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_malformed_skill_is_refused_by_file_and_cause(tmp_path, data, cause):
    with pytest.raises(DefinitionError, match=cause) as caught:
        Skills(write(tmp_path, {"a/SKILL.md": data}))
    assert str(tmp_path / "a" / "SKILL.md") in str(caught.value)


def test_any_frontmatter_is_served_or_refused_clearly(tmp_path):
    pieces = [*"\n\n :-[]{}\"'#&*!|>?,%\t1x", "\n  ", ": ", "\\ud800", "\\UFFFFFFFF", "...", "é"]
    rng, served = random.Random(1), 0
    for _ in range(400):
        text = HEAD.format("a\nx: " + "".join(rng.choices(pieces, k=rng.randrange(7))))
        try:
            Skills(write(tmp_path, {"a/SKILL.md": text}))
            served += 1
        except DefinitionError as error:
            assert "line" in str(error) or "YAML" in str(error)
    assert 50 < served < 350


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"README.md": ""}, "holds no skill"),
        ({"a/skill.md": ""}, "named exactly SKILL.md"),
        ({"a/SKILL.md.txt": ""}, "named exactly SKILL.md"),
        ({"a/SKILL.md": HEAD.format("a"), "b/ref/notes.md": ""}, "b: it has no SKILL.md"),
        ({"a/SKILL.md/x": ""}, "must be a file"),
        ({"a/SKILL.md": HEAD.format("a"), "a/big": bytes(2**24)}, "16 MiB"),
        ({"a/SKILL.md": HEAD.format("a"), **{f"a/{n}": "" for n in range(512)}}, "512 files"),
    ],
)
def test_a_malformed_folder_is_refused(tmp_path, files, cause):
    with pytest.raises(DefinitionError, match=cause):
        Skills(write(tmp_path, files))


def test_a_missing_or_repeated_folder_is_refused(tmp_path):
    for missing in (tmp_path / "none", "~no-such-user/skills"):
        with pytest.raises(DefinitionError, match="not a folder"):
            Skills(missing)
    with pytest.raises(DefinitionError, match="another folder has skill://a"):
        Skills(write(tmp_path, {"a/SKILL.md": HEAD.format("a")}), tmp_path / "a")


@posix
@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("../../outside/key", "leads out"),
        ("../../outside", "leads out"),
        ("../.env", "hidden file"),
        (".", "folder that holds it"),
        ("gone", "broken link"),
        ("link", "broken link"),
        (None, "neither a file nor a folder"),
    ],
)
def test_no_path_leaves_the_folder(tmp_path, target, cause):
    write(tmp_path, {"in/a/SKILL.md": HEAD.format("a"), "in/.env": "", "outside/key": ""})
    link = tmp_path / "in/a/link"
    link.symlink_to(target) if target else os.mkfifo(link)
    with pytest.raises(DefinitionError, match=f"link: .*{cause}"):
        Skills(tmp_path / "in")


@posix
def test_links_inside_the_folder_are_followed(tmp_path):
    write(tmp_path / "real", {"a/SKILL.md": HEAD.format("a"), "_shared/style.md": "Be brief."})
    (tmp_path / "real/a/ref").symlink_to("../_shared")
    (tmp_path / "alias").symlink_to("real")
    with connect(tmp_path / "alias") as client:
        reader = SyncSkillReader(client)
        assert reader.read(reader.get_skill("a"), "ref/style.md") == b"Be brief."


@pytest.mark.parametrize("by", ["scopes", "visible"])
def test_a_skill_that_is_closed_to_a_caller_shows_nowhere(tmp_path, by):
    def visible(request, item):
        return "skill:a" not in item.tags or "staff" in request.identity.scopes

    write(tmp_path, {"x/a/SKILL.md": HEAD.format("a"), "x/a/b.md": ""})
    skills = Skills(tmp_path, scopes="staff" if by == "scopes" else ())
    server = Server("docs", extensions=[skills], visible=visible if by == "visible" else None)
    with SyncClient(server, identity=Identity("in", {"staff"})) as client:
        assert len(SyncSkillReader(client).list_skills()) == 1
    with SyncClient(server, identity=Identity("out")) as client:
        assert SyncSkillReader(client).list_skills() == client.list_resources() == []
        with pytest.raises(SkillError, match="no skill at"):
            SyncSkillReader(client).get_skill("skill://x/a/SKILL.md")
        with pytest.raises(ProtocolError, match="no folder"):
            client.request("resources/directory/read", {"uri": "skill://x"})
        with pytest.raises(ProtocolError):
            client.read_resource("skill://x/a/b.md")
