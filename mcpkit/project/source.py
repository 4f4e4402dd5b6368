"""Where this copy of mcpkit came from. No index holds it, so that is where more must come from.

The stock `cookiecutter` command loads this too, so it imports no third-party package.
"""

from __future__ import annotations

import json
import os
import re
from dataclasses import dataclass, field, replace
from importlib.metadata import distributions
from pathlib import Path
from urllib.parse import parse_qs, quote, urlsplit
from urllib.request import url2pathname

from mcpkit._version import __version__
from mcpkit.errors import ConfigError
from mcpkit.project.commands import redacted, run
from mcpkit.support.files import absolute

# The checkout, or else site-packages.
ROOT = Path(__file__).resolve().parents[2]

_CURE = "Set MCPKIT_SOURCE to mcpkit's checkout, its wheel, or its git URL (git+https://...)."
_ARCHIVES = (".whl", ".zip", ".tar.gz", ".tgz")
# All that may stand in a URL as it is. Not ";", which would end a requirement.
_URL_MARKS = "%/:?=&@+~!$,*[]"


@dataclass(frozen=True)
class Source:
    """A folder, an archive or a repository that an installer can take a package from."""

    url: str = field(repr=False)
    vcs: str = ""
    revision: str = ""
    subdirectory: str = ""
    editable: bool = False

    @property
    def path(self) -> Path | None:
        parts = urlsplit(self.url)
        if parts.scheme != "file":
            return None
        share = "" if parts.netloc in ("", "localhost") else f"//{parts.netloc}"
        return Path(url2pathname(share + parts.path))

    @property
    def is_wheel(self) -> bool:
        return not self.vcs and urlsplit(self.url).path.endswith(".whl")

    def requirement(self, name: str) -> str:
        """A direct reference, which no installer looks up on an index."""
        url = quote(self.url, safe=_URL_MARKS)
        if self.vcs:
            # pip before 24.1 refuses a repository's URL that has no host.
            url = f"{self.vcs}+{re.sub('^file:///', 'file://localhost/', url)}"
            url += f"@{quote(self.revision)}" if self.revision else ""
        inside = f"#subdirectory={quote(self.subdirectory)}" if self.subdirectory else ""
        return f"{name} @ {url}{inside}"

    def without_secrets(self) -> Source:
        parts = urlsplit(self.url)
        host = parts.netloc.rpartition("@")[2]
        if parts.scheme == "ssh" and parts.username:  # An account such as "git", never a token.
            host = f"{parts.username}@{host}"
        return replace(self, url=f"{parts.scheme}://{host}{parts.path}")


def find_source(root: Path = ROOT) -> Source:
    """`MCPKIT_SOURCE`, or else the origin of the copy in `root`."""
    given = os.environ.get("MCPKIT_SOURCE", "").strip()
    source = _given(given) if given else _recorded(root)
    if source is None:
        raise ConfigError(
            "This copy of mcpkit does not record where it came from, as happens after an install "
            f"by name or with --find-links. {_CURE}"
        )
    origin = "MCPKIT_SOURCE names" if given else "mcpkit was installed from"
    path = source.path
    if path and not os.path.exists(path):  # noqa: PTH110 - Path.exists can raise.
        raise ConfigError(f"{origin} {redacted(str(path))}, which is not there. {_CURE}")
    if path and not source.vcs:
        fits = _is_checkout(path / source.subdirectory) if path.is_dir() else _is_archive(path)
        if not fits:
            raise ConfigError(f"{origin} {path}, which does not hold mcpkit. {_CURE}")
    return source


def clone_source(root: Path) -> Source:
    """The repository and commit from which `root` was cloned."""
    git = ["git", "-C", str(root)]
    url = run([*git, "remote", "get-url", "origin"], "Reading the clone's origin").strip()
    if "://" not in url:
        host, colon, path = url.partition(":")
        is_ssh = colon and len(host) > 1 and "/" not in host
        url = f"ssh://{host}/{path.lstrip('/')}" if is_ssh else Path(url).absolute().as_uri()
    return Source(url, "git", run([*git, "rev-parse", "HEAD"], "Reading the commit").strip())


def _is_checkout(folder: Path) -> bool:
    return (folder / "pyproject.toml").is_file() and (folder / "mcpkit" / "_version.py").is_file()


def _is_archive(file: Path) -> bool:
    is_other_wheel = file.suffix == ".whl" and not file.name.startswith("mcpkit-")
    return file.name.endswith(_ARCHIVES) and not is_other_wheel


def _given(text: str) -> Source:
    if "://" not in text:
        path = absolute(text)
        wheels = [*path.glob(f"mcpkit-{__version__}-*.whl")] or [*path.glob("mcpkit-*.whl")]
        return Source((wheels[0] if len(wheels) == 1 else path).resolve().as_uri())
    try:
        parts = urlsplit(text)
    except ValueError:
        raise ConfigError(f"MCPKIT_SOURCE is not a valid URL. {_CURE}") from None
    vcs, _, scheme = parts.scheme.rpartition("+")
    location, revision = parts.path, ""
    if vcs and "@" in location:
        location, _, revision = location.rpartition("@")
    elif not vcs and scheme != "file" and not location.endswith(_ARCHIVES):
        raise ConfigError(f"MCPKIT_SOURCE names neither an archive nor a git+ URL. {_CURE}")
    url = f"{scheme}://{parts.netloc}{location}{'?' if parts.query else ''}{parts.query}"
    return Source(url, vcs, revision, parse_qs(parts.fragment).get("subdirectory", [""])[0])


def _recorded(root: Path) -> Source | None:
    for distribution in distributions(name="mcpkit", path=[str(root)]):
        try:
            record = json.loads(distribution.read_text("direct_url.json") or "")
            vcs = record.get("vcs_info", {})
            if urlsplit(record["url"]).scheme:
                return Source(
                    record["url"].partition("#")[0],
                    vcs.get("vcs", ""),
                    vcs.get("commit_id") or vcs.get("requested_revision", ""),
                    record.get("subdirectory", ""),
                )
        except (ValueError, KeyError, TypeError, AttributeError):
            continue
    # An editable install runs from its checkout, wherever that has moved since.
    return Source(root.as_uri(), editable=True) if _is_checkout(root) else None
