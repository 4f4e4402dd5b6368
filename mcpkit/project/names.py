"""Names that are spoken for, and a usable project name from whatever was typed."""

from __future__ import annotations

import keyword
import re
import sys
import unicodedata

from mcpkit.errors import ConfigError
from mcpkit.support.text import quoted

MAX_NAME = 50


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Never looked up on an index, even when the source lacks one.
FIRST_PARTY = _words(
    "adapters amp apps claude cline codemode codex continue copilot cursor embeddings gemini goose "
    "keyring kiro oauth-proxy openapi opencode otel redis skills vscode windsurf zed"
)

# The other providers and the transports that mcpkit has, in each spelling, without hyphens.
_BUILT_IN = _words(
    "all amazonq antigravity claudedesktop http https httpstream httpstreamable junie kilo "
    "lmstudio local mcpjson mcpkit memory qwen remote roo sse stdio streamable streamablehttp url "
    "xcsh"
)

# Packages, modules and commands that share a new project's environment, and its own folders.
_NEIGHBOURS = _words(
    "activate annotated_types anyio attr attrs build cffi click conftest cookiecutter cryptography "
    "dist dmypy dotenv fastmcp filelock h11 hatchling httpcore httpcore2 httptools httpx httpx2 "
    "idna imagesize iniconfig joserfc jsonschema jsonschema_specifications librt markdown_it "
    "markdown_it_py mcp mcpkit mdurl mypy mypy_extensions mypyc packaging pathspec pip pip3 pluggy "
    "prompt_toolkit py pycparser pydantic pydantic_core pygments pytest python python3 "
    "python_dotenv referencing rich rpds rpds_py ruff setuptools sniffio snowballstemmer src test "
    "tests tomlkit trio truststore typing_extensions typing_inspection uv uvicorn uvloop "
    "watchfiles wcwidth wheel"
)


def project_name(text: str, kind: str) -> str:
    """A name fit for a folder, a package and a command. `kind` is "server" or "plugin"."""
    if {"/", "\\"} & {*text}:
        raise ConfigError(
            f"{quoted(text)} is a path. Give a name alone, and its folder as --output-dir."
        )
    plain = unicodedata.normalize("NFKD", text.casefold())
    plain = "".join(c for c in plain if not unicodedata.combining(c) and c not in "'’")
    name = "-".join(re.findall("[a-z0-9]+", plain))
    if not name:
        raise ConfigError(f"{quoted(text)} cannot name a package. Use some of a-z and 0-9.")
    module = name.replace("-", "_")
    if name[0].isdigit():
        name = f"{kind}-{name}"
    elif (
        keyword.iskeyword(module)
        or module in sys.stdlib_module_names
        or module in _NEIGHBOURS
        or (kind == "server" and name.startswith("mcpkit-") and short_name(name) in FIRST_PARTY)
    ):
        name = f"{name}-{kind}"
    if len(name) > MAX_NAME:
        raise ConfigError(f"{quoted(name)} is over {MAX_NAME} characters. Use a shorter name.")
    spellings = {short_name(name), short_name(name).replace("-", "")}
    if kind == "plugin" and spellings & (FIRST_PARTY | _BUILT_IN):
        raise ConfigError(
            f"mcpkit already uses the name {quoted(short_name(name))}. "
            f"Choose another, such as my-{short_name(name)}."
        )
    return name


def is_reserved(distribution: str) -> bool:
    """Whether it is `mcpkit` or `mcpkit-*`, which on an index may be a stranger's."""
    return re.split("[-_.]", distribution.lower())[0] == "mcpkit"


def short_name(distribution: str) -> str:
    """What a plugin is called in configs and commands."""
    return distribution.removeprefix("mcpkit-")
