"""What every question's command gets from the registry, shown on a question that Stowage does not have."""

import json
import subprocess
import sys
from typing import Annotated, Literal

import click
import pytest
import yaml
from click.testing import CliRunner
from msgspec import Meta

from api.cli import LazyGroup, remote
from api.cli.question_command import QuestionCommand
from scheduler_core.planning import registry
from scheduler_core.planning.inputs import ScenarioField
from scheduler_core.planning.question import Json, Manifests, QuestionRequest, QuestionResult, to_json
from tests.support.builders import node, pod
from tests.support.service import ROOT
from web.main import main

FILES = {
    "cluster": node("a"),
    "pod": pod("p"),
    "drain": [{"drain": {"node": "a"}}],
    "typo": [{"drain": {"nod": "a"}}],
    "bad-pod": [{"apply": pod("p", cpu="lots")}],
}


class EchoRequest(QuestionRequest):
    """Repeat the request."""

    at_least: Annotated[int, Meta(ge=0, description="The fewest nodes.")]
    manifests: Manifests | None = None
    share: Annotated[float, Meta(ge=0, le=1)] = 0.5
    order: Literal["name", "size"] = "name"
    zones: tuple[str, ...] = ()
    loud: bool = False
    careful: bool = True
    scenario: ScenarioField = None


class EchoResult(QuestionResult):
    asked: Json


def echo(context, request):
    return EchoResult(to_json(request), ok=context.state.nodes.size >= request.at_least, warnings=["mind"])


ECHO = QuestionCommand(
    registry.Question("echo", "Echo", EchoRequest, EchoResult, echo, ok_when="there are enough nodes"),
    lambda result, prefix: [f"{prefix}{name}" for name in result.asked],
    [click.Option(["--prefix"], default="")],
    html=lambda result: f"<p>{result.ok}</p>",
)


@pytest.fixture
def stowage(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, document in FILES.items():
        (tmp_path / name).write_text(yaml.safe_dump(document))
    group = LazyGroup(more_commands={"echo": f"{__name__}:ECHO"})
    return lambda command: CliRunner().invoke(group, command, catch_exceptions=False)


@pytest.mark.parametrize(
    ("options", "asked"),
    [
        ("", {}),
        ("--share 0.25 --order size", {"share": 0.25, "order": "size"}),
        ("--zones x --zones y", {"zones": ["x", "y"]}),
        ("--loud --no-careful", {"loud": True, "careful": False}),
        ("--scenario drain", {"scenario": {"changes": FILES["drain"]}}),
    ],
)
def test_each_field_of_the_request_is_an_option(stowage, options, asked):
    result = stowage(f"echo -c cluster --at-least 1 -o json {options}")
    assert json.loads(result.stdout)["asked"] == {"atLeast": 1, **asked}


@pytest.mark.parametrize(
    ("options", "status", "stdout", "stderr"),
    [
        ("--at-least 1 --prefix + pod", 0, "+atLeast\n+manifests\nVerdict: yes.\n", "warning: mind\n"),
        ("--at-least 2", 1, "atLeast\nVerdict: no.\n", "warning: mind\n"),
        ("--at-least 2 -o html", 1, "<p>False</p>", ""),
    ],
)
def test_the_renderer_prints_and_the_result_sets_the_exit_status(stowage, options, status, stdout, stderr):
    result = stowage(f"echo -c cluster {options}")
    assert (result.exit_code, result.stdout, result.stderr) == (status, stdout, stderr)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "Missing option '--at-least'"),
        ("--at-least -1", "'--at-least': -1 is not in the range"),
        ("--at-least 1 --share 2", "'--share': 2.0 is not in the range"),
        ("--at-least 1 --order age", "'age' is not one of 'name', 'size'"),
        ("--at-least 1 --scenario typo", "error: typo: changes[0].drain: unknown field"),
        ("--at-least 1 --scenario bad-pod", "error: bad-pod: changes[0].apply: Pod default/p: spec."),
        ("--at-least 1 --scenario absent", "error: absent: cannot be read"),
        ("--at-least 1 --scenario - -", "Standard input (-) can be read only once."),
    ],
)
def test_bad_input_exits_2_and_names_the_option_or_the_file(stowage, options, message):
    result = stowage(f"echo -c cluster {options}")
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_the_help_comes_from_the_question(stowage):
    text = " ".join(stowage("echo --help").stdout.split())
    assert "Repeat the request. Exits 0 when there are enough nodes." in text
    assert "The fewest nodes." in text


def test_an_answer_from_another_version_of_the_server_is_an_error(stowage, monkeypatch):
    monkeypatch.setattr(remote, "analyse", lambda *_: {"ok": True})
    result = stowage("echo --server http://127.0.0.1/demo --at-least 1")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "missing required field `asked`" in result.stderr


def test_every_question_has_a_command_with_distinct_options():
    context = click.Context(main, **main.context_settings)
    commands = [main.get_command(context, name) for name in main.list_commands(context)]
    questions = {each.question.name: each for each in commands if isinstance(each, QuestionCommand)}
    assert sorted(questions) == registry.names()
    for command in questions.values():
        for words in ([p.name for p in command.params], [flag for p in command.params for flag in p.opts]):
            assert len(set(words)) == len(words), command.name


def test_a_what_if_about_the_demo_imports_nothing_slow_that_it_does_not_use():
    question = "whatif --cluster web/demo --place-pending examples/checkout.yaml"
    script = (
        "import atexit, sys; from web.main import main; "
        f"atexit.register(lambda: print(*sys.modules)); main({question.split()})"
    )
    printed = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True).stdout
    assert "3 pods: 3 scheduled" in printed
    for_the_service = {"celery", "django", "httpx", "kubernetes", "rich"}
    for_other_input = {"scipy", "numpy.ma", "importlib.metadata", "importlib.resources"}
    for_other_options = {"xml", "multiprocessing", "jsonpatch", "scheduler_core.planning.rebalance"}
    assert (for_the_service | for_other_input | for_other_options).intersection(printed.split()) == set()
