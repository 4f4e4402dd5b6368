"""What users may rely on is listed in public_surface.txt. Run this module to add what is new."""

import ast
import inspect
import re
import sys
import textwrap
import typing
from importlib import import_module
from pathlib import Path

import click
import pytest

from mcpkit.cli.app import _ALIASES, app
from mcpkit.plugin import hooks

FILE = Path(__file__).with_name("public_surface.txt")
HEADER = """\
# The public surface. Once released, a line stays, and may only come to accept more.
# `name=` is optional. `**CallOptions` stands for the keywords on the line that starts so.
# A class without brackets is one that users are handed, and never make.
# `python -m tests.test_public_surface` adds what is new.
"""
PACKAGES = """
    mcpkit mcpkit.client mcpkit.client.oauth mcpkit.discovery mcpkit.host mcpkit.plugin
    mcpkit.compat mcpkit.server mcpkit.server.auth mcpkit.server.http mcpkit_otel
    mcpkit_apps mcpkit_codemode mcpkit_embeddings mcpkit_oauth_proxy mcpkit_openapi mcpkit_skills
    mcpkit_adapters.langchain mcpkit_adapters.openai_agents mcpkit_adapters.pydantic_ai
"""
# Users are handed these and never make one, so their constructors are free to change.
HANDED = """
    mcpkit.Context mcpkit.Request mcpkit.client.Request mcpkit.discovery.Discovery
    mcpkit.discovery.Entry mcpkit.host.HostTool mcpkit.plugin.Endpoint mcpkit.plugin.Scan
    mcpkit.compat.Context mcpkit.plugin.Invocation mcpkit.server.http.App
    mcpkit.plugin.Upstream mcpkit_codemode.CodeCall mcpkit_codemode.CodeResult
    mcpkit_skills.Skill mcpkit_skills.SkillFile
"""
PROTOCOLS = re.compile(r"__(a?enter|a?exit|await|call|contains|iter|len|(get|set|del)item)__")


def is_ours(value):
    return getattr(value, "__module__", "").startswith("mcpkit")


def option_sets():
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("mcpkit")]
    found = (value for module in modules for value in vars(module).values())
    return {value.__name__: value for value in found if typing.is_typeddict(value)}


def keys(options):
    names = sorted(options.__annotations__)
    return f"(*, {', '.join(name + '=' * (name in options.__optional_keys__) for name in names)})"


def parameters(function, skip=0):
    words, previous = [], None
    for each in list(inspect.signature(function).parameters.values())[skip:]:
        if previous is each.POSITIONAL_ONLY and each.kind is not previous:
            words.append("/")
        if each.kind is each.KEYWORD_ONLY and previous not in (each.kind, each.VAR_POSITIONAL):
            words.append("*")
        previous = each.kind
        if each.kind is each.VAR_KEYWORD:
            forms = [function, *typing.get_overloads(function)]
            typed = re.search(r"Unpack\[(\w+)", str([inspect.signature(form) for form in forms]))
            words.append(f"**{typed[1] if typed else each.name}")
        elif each.kind is each.VAR_POSITIONAL:
            words.append(f"*{each.name}")
        elif not each.name.startswith("_"):
            words.append(each.name + "=" * (each.default is not each.empty))
    return f"({', '.join(words + ['/'] * (previous is inspect.Parameter.POSITIONAL_ONLY))})"


def function_line(name, function, skip=0):
    return "async " * inspect.iscoroutinefunction(function) + name + parameters(function, skip)


def members(cls):
    """Names that mcpkit's own classes define, on the class or on an instance."""
    names = set()
    for base in filter(is_ours, cls.__mro__):
        names |= {*vars(base), *inspect.get_annotations(base)}
        for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(base)))):
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                names |= {node.attr} if ast.unparse(node.value) == "self" else set()
    return sorted(name for name in names if name[0] != "_" or PROTOCOLS.fullmatch(name))


def class_lines(name, cls, exported):
    if name in HANDED.split():
        yield name
    elif inspect.isfunction(cls.__init__):
        yield name + parameters(cls.__init__, 1)
    else:
        yield name + ("()" if cls.__init__ is object.__init__ else "(*args)")
    for base in cls.__mro__[1:]:
        foreign = base in cls.__bases__ and base.__module__ in ("builtins", "collections.abc")
        if base in exported or (foreign and base is not object):
            yield f"{name} extends {base.__name__}"
    for member in members(cls):
        value, path = inspect.getattr_static(cls, member, None), f"{name}.{member}"
        if isinstance(value, classmethod | staticmethod):
            yield f"{type(value).__name__} {function_line(path, getattr(cls, member))}"
        elif inspect.isfunction(value) and (member[0] != "_" or member == "__call__"):
            yield function_line(path, value, 1)
        else:
            yield path
        if member in getattr(cls, "__abstractmethods__", ()):
            yield f"{path} is required"


def python_lines():
    modules = [import_module(package) for package in PACKAGES.split()]
    exports = {f"{m.__name__}.{n}": getattr(m, n) for m in modules for n in sorted(m.__all__)}
    for name, value in exports.items():
        first = next(other for other in exports if exports[other] is value)
        if first != name:
            yield f"{name} is {first}"
        elif typing.is_typeddict(value):
            yield name + keys(value)
        elif inspect.isclass(value):
            yield from class_lines(name, value, exports.values())
        else:
            yield function_line(name, value) if inspect.isfunction(value) else name
    for name, value in vars(hooks).items():
        if hasattr(value, "mcpkit_spec"):
            # A plugin takes only the arguments that it wants.
            arguments = ", ".join(f"{each}=" for each in inspect.signature(value).parameters)
            yield f"hook {name}({arguments})"


def command_lines(path, command):
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    words = [each.name + "=" * (not each.required) for each in arguments if each.nargs == 1]
    words += ["/"] * bool(words) + [f"*{each.name}" for each in arguments if each.nargs != 1]
    yield f"{path} ({', '.join(words)})"
    yield from (f"{path} {flag}" for flag in command.context_settings.get("help_option_names", ()))
    for each in command.params:
        for flag in [each.name.upper()] if each in arguments else each.opts + each.secondary_opts:
            if isinstance(each.type, click.Choice):
                yield from (f"{path} {flag} {choice}" for choice in each.type.choices)
            elif each not in arguments:
                yield f"{path} {flag}" + " VALUE" * (not each.is_flag)
            if each.multiple:
                yield f"{path} {flag} may be repeated"
            if each.required and (each not in arguments or each.nargs != 1):
                yield f"{path} {flag} is required"
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in sorted(
            [*command.list_commands(context), *(_ALIASES if command is app else ())]
        ):
            yield from command_lines(f"{path} {name}", command.get_command(context, name))


def offered():
    lines = list(python_lines())
    used, known = set(re.findall(r"\*\*([A-Z]\w+)", "".join(lines))), option_sets()
    lines += [f"**{name}{keys(known[name])}" for name in sorted(used)]
    return [*lines, *command_lines("$ mcpkit", app)]


def listed():
    return [line for line in FILE.read_text().splitlines() if line and line[0] != "#"]


def read(lines):
    """By each line's name, its parameters as (name, position, by keyword, optional), or None."""
    parts = (line.partition("(") for line in lines)
    texts = {name: rest[:-1] if mark else None for name, mark, rest in parts}
    found = {}
    for name, text in texts.items():
        if name.startswith("**"):
            continue
        found[name] = None if text is None else []
        text = re.sub(r"\*\*[A-Z]\w+", lambda options: texts[options[0]], text or "")
        words, positional = text.replace(",", " ").split(), True
        for index, word in enumerate(words):
            if word[0] == "*":
                positional = False
                if word != "*":
                    found[name].append(("*" * word.count("*"), None, True, True))
            elif word != "/":
                position = len(found[name]) if positional else None
                keyword = "/" not in words[index:]
                found[name].append((word.rstrip("="), position, keyword, word[-1] == "="))
    return found


def accepts(new, old):
    """Whether every call that fits the parameters `old` fits `new`."""
    if old is None or new is None:
        return old is None
    unmatched = list(new)
    for name, position, keyword, optional in old:
        fits = [
            each
            for each in unmatched
            if (position is None or each[1] == position)
            and (not keyword or (each[0] == name and each[2]))
            and each[3] >= optional
        ]
        if not fits:
            return False
        unmatched.remove(fits[0])
    return all(optional for *_, optional in unmatched)


def broken(promised, present):
    old, new = read(promised), read(present)
    faults = [f"gone: {n}" for n in old if n not in new and not n.endswith(" is required")]
    faults += [f"stricter: {n}" for n in old if n in new and not accepts(new[n], old[n])]
    for name in [name for name in new if name.endswith(" is required") and name not in old]:
        # A new demand breaks the users of a class or command that they already have.
        owner = re.sub(r"(\.| )[^ .]+ is required", "", name)
        faults += [f"stricter: {name}"] * (owner in old or f"{owner} " in old)
    return faults


@pytest.fixture(scope="module")
def present():
    return offered()


def test_nothing_is_gone_or_stricter(present):
    faults = broken(listed(), present)
    assert not faults, "\n".join(["Users rely on these, so restore them:", *faults])


def test_what_is_new_is_listed(present):
    known = set(listed())
    changes = [f"+ {line}" for line in present if line not in known]
    changes += [f"- {line}" for line in sorted(known.difference(present))]
    cure = f"Make what is new private, or promise it for good: add its line to {FILE.name}."
    assert not changes, "\n".join([cure, *changes])


@pytest.mark.parametrize(
    ("old", "new", "breaks"),
    [
        ("f(a, b=)", "f(a=, b=, c=, *, d=)", False),
        ("f(a, /, *, b)", "f(x, b)", False),
        ("f(**Old); **Old(*, a=)", "f(*, a=, **New); **New(*, b=)", False),
        ("f(**Old); **Old(*, a=)", "f(**Old); **Old(*, b=)", True),
        ("f(a)", "f(b)", True),
        ("f(a)", "f(a, /)", True),
        ("f(a)", "f(*, a)", True),
        ("f(a)", "f(a, *, b)", True),
        ("f(a=)", "f(a)", True),
        ("f(a, b)", "f(b, a)", True),
        ("f(*rest)", "f(**rest)", True),
        ("f()", "async f()", True),
        ("C.f()", "C.f", True),
        ("C", "C; C.f is required", True),
        ("C; C.f is required", "C", False),
        ("C", "C; D; D.f is required", False),
        ("$ go ()", "$ go (); $ go --to is required", True),
    ],
)
def test_a_break_is_told_from_growth(old, new, breaks):
    assert bool(broken(old.split("; "), new.split("; "))) is breaks


if __name__ == "__main__":
    lines = offered()
    if faults := broken(listed(), lines):
        sys.exit("\n".join(faults))
    FILE.write_text("\n".join([HEADER, *lines, ""]))
