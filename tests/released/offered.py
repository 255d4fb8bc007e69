"""What the Stowage in the current folder offers to programs, found without naming a module that may move.

capture.py runs this against a release, and the tests run it against the working tree.
"""

import tomllib
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import click


def programs():
    """The installed programs, each with the Python object that it calls."""
    root = Path(import_module("scheduler_core").__file__).parents[1]
    scripts = tomllib.loads((root / "pyproject.toml").read_text())["project"]["scripts"]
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
    sdk = import_module("scheduler_core.sdk")
    return {name for name in sdk.__all__ if hasattr(sdk, name)}


def celery_tasks():
    app = import_module("tasks.app").app
    app.loader.import_default_modules()
    return {name for name in app.tasks if not name.startswith("celery.")}


LISTS = {"commands.txt": commands, "sdk.txt": sdk_names, "celery-tasks.txt": celery_tasks}
"""The file that holds each list in a release's folder."""
