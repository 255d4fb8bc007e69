"""The names that the working tree offers to programs, found without naming a module that may move."""

import hashlib
import inspect
import re
import tomllib
from enum import Enum
from importlib import import_module
from pkgutil import resolve_name

import click
import msgspec

from scheduler_core import sdk
from tests.support.service import ROOT

PACKAGES = ("scheduler_core", "tasks", "api", "web")
_CALLED_BY_PLUGINS = [
    "Declined",
    "Nomination",
    "Refused",
    "Rejection",
    "Wait",
    "node_filter",
    "node_score",
    "scale_to_max",
]


def programs():
    """The installed programs, each with the Python object that it calls."""
    scripts = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]
    return {name: resolve_name(target) for name, target in scripts.items()}


def commands():
    """Every command with its flags and arguments, one fact to a line."""
    return {*programs(), *_command("stowage", programs()["stowage"], None)}


def _command(name, command, parent):
    context = click.Context(command, parent, **command.context_settings)
    yield name
    parameters = command.get_params(context)
    arguments = [each for each in parameters if isinstance(each, click.Argument)]
    for parameter in parameters:
        if parameter in arguments:
            spellings = [f"<argument {arguments.index(parameter) + 1}>"]
        else:
            spellings = parameter.opts + parameter.secondary_opts
        for spelling in spellings:
            yield from (f"{name} {spelling} {fact}" for fact in _facts(parameter))
        if len(parameter.opts) > 1:
            yield from (f"{name} {each} means {max(parameter.opts, key=len)}" for each in parameter.opts)
    if isinstance(command, click.Group):
        for child in command.list_commands(context):
            yield from _command(f"{name} {child}", command.get_command(context, child), context)


def _facts(parameter):
    info = parameter.to_info_dict()
    yield "is a switch" if info.get("is_flag") else "takes a value"
    yield "is required" if parameter.required else "is optional"
    if parameter.multiple or parameter.nargs == -1:
        yield "repeats"
    if parameter.envvar:
        yield f"reads {parameter.envvar}"
    if info["default"] not in (None, False, (), "") and not callable(info["default"]):
        yield f"defaults to {info['default']}"
    yield from (f"accepts {choice}" for choice in info["type"].get("choices", ()))


def sdk_names():
    """The sdk's names, their members, and the arguments of each in order."""
    facts = {*_struct_fields("Pod", msgspec.inspect.type_info(sdk.Pod))}
    facts |= {*_struct_fields("Node", msgspec.inspect.type_info(sdk.Node))}
    for name in sdk.__all__:
        exported = getattr(sdk, name)
        facts.add(name)
        if isinstance(exported, type) and issubclass(exported, Enum):
            facts |= {f"{name}.{member} is a constant" for member in exported.__members__}
        elif isinstance(exported, type):
            for member in {*dir(exported), *inspect.get_annotations(exported)}:
                if not member.startswith("_"):
                    facts |= {
                        f"{name}.{member}",
                        *_arguments(f"{name}.{member}", getattr(exported, member, None)),
                    }
        if name in _CALLED_BY_PLUGINS:
            facts |= {*_arguments(name, exported)}
    return facts


def _arguments(name, function):
    if not (inspect.isfunction(function) or inspect.isclass(function)):
        return
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name == "self":
            continue
        place = "by name" if parameter.kind is parameter.KEYWORD_ONLY else f"at {position}"
        yield f"{name} takes {parameter.name} {place}"
        if parameter.default is parameter.empty:
            yield f"{name} <{parameter.name}> is required"


def _struct_fields(path, info):
    if isinstance(info, msgspec.inspect.StructType):
        for field in info.fields:
            yield f"{path}.{field.name} is a field"
            yield from _struct_fields(f"{path}.{field.name}", field.type)
    for attribute in ("type", "item_type", "value_type"):
        if inner := getattr(info, attribute, None):
            yield from _struct_fields(path, inner)
    for inner in getattr(info, "types", ()):
        yield from _struct_fields(path, inner)


def is_documented(sdk_fact):
    """Whether docs/reference/plugins.md makes it a promise. Members that it does not name may change."""
    code = " ".join(re.findall(r"`+([^`]+)`+", (ROOT / "docs/reference/plugins.md").read_text()))
    member = sdk_fact.split()[0].partition(".")[2]
    return not member or sdk_fact.endswith(("a constant", "a field")) or member in re.findall(r"\w+", code)


def celery_tasks():
    app = import_module("tasks.app").app
    app.loader.import_default_modules()
    return {name for name in app.tasks if not name.startswith("celery.")}


def settings():
    """The environment variables that the source reads."""
    source = "".join(path.read_text() for package in PACKAGES for path in (ROOT / package).rglob("*.py"))
    return set(re.findall(r'"(STOWAGE_[A-Z_]+|DATABASE_URL|REDIS_URL)"', source))


def migrations():
    """Each migration under its app's label, with a digest of its text."""
    return {
        f"{path.parents[1].name}.{path.stem} {hashlib.sha256(path.read_text().encode()).hexdigest()}"
        for package in PACKAGES
        for path in (ROOT / package).rglob("migrations/0*.py")
    }


LISTS = {
    "celery-tasks.txt": celery_tasks,
    "commands.txt": commands,
    "migrations.txt": migrations,
    "sdk.txt": sdk_names,
    "settings.txt": settings,
}
"""The file that holds each list in a release's folder."""
