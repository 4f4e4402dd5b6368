"""Reads an entry, in any tool's spelling, into the fields of mcpkit's own format."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from mcpkit.discovery.documents import Number, dig
from mcpkit.discovery.provider import Dialect
from mcpkit.errors import ConfigError
from mcpkit.plugin.manager import plugins
from mcpkit.support.text import quoted

_TRANSPORTS = {
    **dict.fromkeys(["stdio", "local"], "stdio"),
    **dict.fromkeys(["http", "https", "streamablehttp", "streamable", "httpstream"], "http"),
    **dict.fromkeys(["remote", "url", "httpstreamable"], "http"),
    "sse": "sse",
}
# What an overlay may hold.
CONTROL_KEYS = (
    *("sandbox", "overrides", "shared", "allowTools", "denyTools", "toolRules"),
    *("enabled", "disabled"),
)
_SPELLINGS = {
    "type": ("type", "transport", "transportType"),
    "url": ("httpUrl", "serverUrl", "url", "serverURL", "baseUrl"),
    "env": ("env", "environment"),
    "headers": ("headers", "http_headers"),
    "cwd": ("cwd", "workingDirectory"),
    "envFile": ("envFile", "env_file"),
    "allowTools": (
        "allowTools",
        "allowedTools",
        "includeTools",
        "enabledTools",
        "enabled_tools",
        "available_tools",
    ),
    "denyTools": (
        "denyTools",
        "deniedTools",
        "excludeTools",
        "disabledTools",
        "disabled_tools",
        "disallowedTools",
        "blockedTools",
        "excludedTools",
    ),
    "passEnv": ("passEnv", "env_vars"),
}
# Read in any letter case and with any separator, since a passed-over "Disabled" would start a
# server, and a passed-over "deny_tools" would offer its tools.
_LOOSE = {
    key.replace("_", "").lower(): key
    for key in (
        *("type", "command", "args", "env", "cwd", "url", "headers", "timeout"),
        *(*CONTROL_KEYS, "sandboxEnabled", "passEnv", "envRules", "inheritEnv"),
        *(*_SPELLINGS["allowTools"], *_SPELLINGS["denyTools"]),
    )
}
_KNOWN = {*_LOOSE.values(), *(key for keys in _SPELLINGS.values() for key in keys)}
# Each switch, and the value of it that means "on".
SWITCHES = {
    **dict.fromkeys(["enabled", "enable", "active", "isActive"], True),
    **dict.fromkeys(["disabled", "disable"], False),
}
_FLAGS = {
    **dict.fromkeys(["true", "1", "yes", "on"], True),
    **dict.fromkeys(["false", "0", "no", "off"], False),
}
# Weakest first: the key, the field that it sets, and its unit if the key states one.
_TIMEOUTS = (
    ("timeout_ms", "timeout", "ms"),
    ("timeoutMs", "timeout", "ms"),
    ("tool_timeout_sec", "timeout", "s"),
    ("timeout", "timeout", None),
    ("startup_timeout_ms", "connectTimeout", "ms"),
    ("startup_timeout_sec", "connectTimeout", "s"),
    ("connectTimeout", "connectTimeout", "ms"),
)
# Every key that is read, in each of its spellings; and those of them that restrict a server.
ENTRY_KEYS = (
    *(*_SPELLINGS, *sorted(_KNOWN), *SWITCHES, *(key for key, _, _ in _TIMEOUTS)),
    *("auth", "oauth", "scopes", "bearer_token_env_var", "env_http_headers"),
)
GUARD_KEYS = {
    *(*CONTROL_KEYS, *SWITCHES, "sandboxEnabled", "inheritEnv", "passEnv", "envRules"),
    *(*_SPELLINGS["allowTools"], *_SPELLINGS["denyTools"]),
}
_LONGEST_MS = 10**12
_MAX_DEPTH = 32

_Warn = Callable[[str], None]


def _loosely(key: str) -> str | None:
    # A leading "_" is how people comment a key out.
    return _LOOSE.get(re.sub(r"(?<=[a-z])[-_ ]", "", key.strip().lower()))


def spelt(key: str) -> str:
    """The name that mcpkit's own format has for a key."""
    key = _loosely(key) or key
    return next((name for name, spellings in _SPELLINGS.items() if key in spellings), key)


def read_fields(entry: Any, dialect: Dialect, warn: _Warn) -> dict[str, Any]:
    """The entry in mcpkit's spelling, unknown keys included. Messages never quote a secret."""
    if not isinstance(entry, Mapping):
        raise ConfigError("the entry must be an object")
    _check_depth(entry, _MAX_DEPTH)
    fields = {k: v for k, v in dialect.adapt(dict(entry)).items() if v is not None}
    # A plugin's transport may have its own use for what is elsewhere a spelling.
    theirs = {key: fields.pop(key) for key in transport_keys(fields) or () if _is_free(key, fields)}
    for key in [key for key in fields if key not in _KNOWN]:
        if known := _loosely(key):
            value = fields.pop(key)
            if known in fields and known in _SPELLINGS["denyTools"]:
                fields[known] = _tool_names(known, fields[known]) + _tool_names(known, value)
            elif known in fields and known in _SPELLINGS["allowTools"]:
                _allow_only(fields, _tool_names(known, value))
            elif known in fields and known in SWITCHES:  # Whichever says "off" counts.
                if _flag({known: value}, known, warn) is (not SWITCHES[known]):
                    fields[known] = value
            else:
                fields.setdefault(known, value)
    _flatten(fields)
    forced = "http" if fields.get("httpUrl") else None
    for name, spellings in _SPELLINGS.items():
        values = [value for key in spellings if (value := fields.pop(key, "")) != ""]
        if values and name == "denyTools":  # One list must not lift another's denials.
            fields[name] = [tool for value in values for tool in _tool_names(name, value)]
        elif name == "allowTools":
            for value in values:
                _allow_only(fields, _tool_names(name, value))
        elif values:
            fields[name] = _variable_names(values[0]) if name == "passEnv" else values[0]
    _read_tools(fields, warn)
    for name in ("type", "command", "url", "cwd", "envFile"):
        if not isinstance(fields.get(name, ""), str):
            raise ConfigError(f'"{name}" must be a string')
    for name in ("type", "command", "url"):
        if text := fields.pop(name, "").strip():
            fields[name] = text
    inferred = dialect.bare_url if "url" in fields and "command" not in fields else "stdio"
    stated = forced or fields.get("type", inferred)
    fields["type"] = _TRANSPORTS.get(re.sub(r"[-_ ]", "", stated.lower()), stated)
    for name in ("args", "envRules"):
        if name in fields:
            fields[name] = _strings(name, fields[name])
    for name in ("env", "headers"):
        if name in fields:
            fields[name] = _table(name, fields[name])
    _read_credentials(fields, warn)
    _read_timeouts(fields, dialect, warn)
    switches = [_flag(fields, key, warn) in (on, None) for key, on in SWITCHES.items()]
    fields["enabled"] = all(switches)
    if _flag(fields, "inheritEnv", warn) is False:
        fields["inheritEnv"] = False
    return fields | theirs


def transport_keys(fields: Mapping[str, Any]) -> Collection[str] | None:
    """The further keys that an entry's transport reads; None if it does not say."""
    kind = fields.get("type")
    if not isinstance(kind, str) or kind in _TRANSPORTS:
        return ()
    offered = (one for _, one in plugins().collect("mcpkit_transports"))
    transport = next((one for one in offered if getattr(one, "name", "") == kind), None)
    return getattr(transport, "config_keys", None)


def _is_free(key: str, fields: Mapping[str, Any]) -> bool:
    return key in fields and key not in GUARD_KEYS and (key not in ENTRY_KEYS or spelt(key) != key)


def _allow_only(fields: dict[str, Any], names: list[str]) -> None:
    """Of several allow lists, a tool has to be on each."""
    if "allowTools" not in fields:
        fields["allowTools"] = names
    elif isinstance(rules := fields.get("toolRules", []), list):
        fields["toolRules"] = [*rule_lists(rules), ["!*", *names]]


def rule_lists(rules: list[Any]) -> list[Any]:
    """`toolRules` as a list of lists. It may be written as one list of globs."""
    return [rules] if rules and all(isinstance(rule, str) for rule in rules) else [*rules]


def _read_tools(fields: dict[str, Any], warn: _Warn) -> None:
    """Copilot's `tools` is an allow list. Others keep a switch there for each tool."""
    tools = fields.get("tools")
    if isinstance(tools, Mapping):
        off = [name for name, on in tools.items() if False in (on, dig(on, ["enabled"]))]
        if off:
            fields["denyTools"] = [*fields.get("denyTools", ()), *off]
    elif isinstance(tools, str | list) and all(isinstance(name, str) for name in tools):
        names = _tool_names("tools", tools)
        if "*" not in names:
            _allow_only(fields, names)
            del fields["tools"]
        if not names:
            warn('"tools" is empty, so no tool is offered; write ["*"] for all')


def _variable_names(value: Any) -> list[str]:
    """Codex also has `{name, source}`, where a remote variable is not this machine's."""
    if isinstance(value, list):
        local = [item for item in value if dig(item, ["source"]) != "remote"]
        value = [dig(item, ["name"]) or item for item in local]
    return _tool_names("passEnv", value)


def structural_faults(fields: Mapping[str, Any]) -> list[str]:
    """What keeps an entry from being used. A missing type means stdio. Nothing is contacted."""
    transport = fields.get("type") or "stdio"
    faults = []
    if fields.get("command") and fields.get("url"):
        faults.append('both "command" and "url" are set; keep one')
    if transport == "stdio":
        if not fields.get("command"):
            faults.append('a stdio server requires "command"')
    elif transport in ("http", "sse"):
        if not fields.get("url"):
            faults.append(f'an {transport} server requires "url"')
    else:
        offered = [getattr(one, "name", "") for _, one in plugins().collect("mcpkit_transports")]
        known = sorted(set(offered) - {"memory", ""})  # That one takes an object, not an address.
        if transport not in known:
            faults.append(
                f"no plugin provides the type {quoted(transport)}; use one of {', '.join(known)}"
            )
    return faults


def _check_depth(value: Any, allowed: int) -> None:
    if isinstance(value, Mapping | list):
        if not allowed:
            raise ConfigError(f"it is nested more than {_MAX_DEPTH} levels deep")
        for item in value.values() if isinstance(value, Mapping) else value:
            _check_depth(item, allowed - 1)


def _flatten(fields: dict[str, Any]) -> None:
    """Lift a nested `transport` or `command`, and split a command given as an array."""
    if isinstance(fields.get("transport"), Mapping):
        fields.update({k: v for k, v in fields.pop("transport").items() if v is not None})
    if isinstance(fields.get("command"), Mapping):
        inner = fields.pop("command").items()
        fields.update({"command" if k == "path" else k: v for k, v in inner if v is not None})
    if isinstance(fields.get("command"), list):
        words = _strings("command", fields["command"]) or [""]
        fields["command"] = words[0]
        fields["args"] = words[1:] + _strings("args", fields.get("args", []))


def _text(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str | int | float):
        raise ConfigError(f'"{name}" must hold only strings')
    return value.text if isinstance(value, Number) else str(value)


def _strings(name: str, value: Any) -> list[str]:
    if isinstance(value, str) and len(value.split()) < 2:
        return value.split()
    if not isinstance(value, list | tuple):
        raise ConfigError(f'"{name}" must be a list of strings')
    return [_text(name, item) for item in value]


def _tool_names(name: str, value: Any) -> list[str]:
    return _strings(name, value.replace(",", " ").split() if isinstance(value, str) else value)


def _table(name: str, value: Any) -> dict[str, str]:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        pairs = [item.partition("=" if name == "env" else ":") for item in value]
        if all(mark for _, mark, _ in pairs):
            return {key.strip(): text.lstrip() for key, _, text in pairs}
    if not isinstance(value, Mapping):
        raise ConfigError(f'"{name}" must be an object of names and values')
    return {key: _text(name, item) for key, item in value.items() if item is not None}


def _flag(fields: dict[str, Any], key: str, warn: _Warn) -> bool | None:
    if key not in fields:
        return None
    value = fields.pop(key)
    flag = _FLAGS.get(str(value).strip().lower())
    if flag is None:
        warn(f'"{key}" must be true or false, so {quoted(value, 40)} is ignored')
    return flag


def _read_timeouts(fields: dict[str, Any], dialect: Dialect, warn: _Warn) -> None:
    if isinstance(phases := fields.get("timeout"), Mapping) and {"startup", "request"} & {*phases}:
        fields.update(timeout=phases.get("request"), connectTimeout=phases.get("startup"))
    given = [(row, value) for row in _TIMEOUTS if (value := fields.pop(row[0], None)) is not None]
    for (key, name, unit), value in given:
        in_seconds = (unit or dialect.timeout_unit) == "s"
        try:
            milliseconds = float(str(value)) * (1000 if in_seconds else 1)
        except ValueError:
            milliseconds = 0
        if not unit and 0 < milliseconds < dialect.min_timeout * (1000 if in_seconds else 1):
            warn(
                f'"timeout" is under {dialect.min_timeout:g} {dialect.timeout_unit}, so is ignored'
            )
        elif 0 < milliseconds < float("inf"):
            fields[name] = min(milliseconds, _LONGEST_MS)
        else:
            units = "seconds" if in_seconds else "milliseconds"
            warn(f'"{key}" must be a positive number of {units}, so {quoted(value, 40)} is ignored')


def _read_credentials(fields: dict[str, Any], warn: _Warn) -> None:
    named = _table("env_http_headers", fields.pop("env_http_headers", {}))
    headers = {header: f"${{{variable}}}" for header, variable in named.items()}
    if variable := fields.pop("bearer_token_env_var", None):
        headers["Authorization"] = f"Bearer ${{{_text('bearer_token_env_var', variable)}}}"
    if headers:
        fields["headers"] = fields.get("headers", {}) | headers
    for key in ("bearer_token", "headersHelper"):
        if fields.pop(key, None):
            warn(f'"{key}" is not supported, and is ignored; use "headers"')
    auth, oauth = (
        dict(value) if isinstance(value := fields.pop(key, None), Mapping) else {}
        for key in ("auth", "oauth")
    )
    if auth and not {"type", "credentialId"} & {*auth}:  # Cursor's name for OAuth settings.
        auth, oauth = {}, auth | oauth
    for key, name in (("scopes", "scopes"), ("oauth_resource", "resource")):
        if key in fields:
            oauth[name] = fields.pop(key)
    if auth:
        fields["auth"] = auth
    if oauth:
        fields["oauth"] = {_camel_case(key): value for key, value in oauth.items()}


def _camel_case(key: str) -> str:
    return re.sub(r"_(.)", lambda found: found[1].upper(), key.lower()) if "_" in key else key
