"""A split question in local processes."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from contextlib import nullcontext
from functools import partial

import pytest

from api.cli import processes
from scheduler_core.planning import splitting
from scheduler_core.planning.question import unwatched
from tests.planning.clusters import random_cluster
from tests.planning.test_comparison import PACKING
from tests.support.builders import deployment, listing, node
from tests.support.service import until

FILES = {"cluster": random_cluster(3), "packing": [PACKING], "new": [deployment("new", 5)]}
PARTS = [range(2), range(2, 3), range(3, 5)]


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(splitting, "MIN_PART_COST", 1)
    yield
    assert not multiprocessing.active_children()


@pytest.fixture
def started(monkeypatch):
    """The children that are started, in the way that its `method` names."""

    class Started(list):
        method = "fork"

    def process(**details):
        children.append(multiprocessing.get_context(children.method).Process(**details))
        return children[-1]

    children = Started()
    monkeypatch.setattr(multiprocessing, "Process", process)
    monkeypatch.setattr(multiprocessing, "get_start_method", lambda: children.method)
    return children


@pytest.mark.parametrize(
    ("command", "method"),
    [
        ("outages --place-pending --seed 7 --config packing", "fork"),
        ("compare --with packing --place-pending --seed 7 new", "spawn"),
        ("compare --kubernetes-versions 1.33,1.36 --from-scratch", "fork"),
        pytest.param("outages --place-pending --seed 7 --config packing", "spawn", marks=pytest.mark.tools),
    ],
)
def test_several_processes_print_what_one_prints(run, started, command, method):
    started.method = method
    alone = run(f"{command} -o json")
    assert not started, "a small cluster needs no process"
    shared = run(f"{command} -o json --processes 2")
    assert len(started) == 2
    assert json.loads(alone.stdout)["verdict"]
    assert (shared.exit_code, shared.stdout) == (alone.exit_code, alone.stdout)


def test_bad_input_that_a_child_finds_is_reported_as_ever(run, started):
    result = run("compare --profile nope --processes 2")
    assert (result.exit_code, len(started)) == (2, 2)
    assert result.stderr == "error: configs[1].profile: must be one of default-scheduler\n"


class FragileWork:
    """Notes each part that it begins. It is killed in the second part, the first `deaths` times."""

    def __init__(self, notes, deaths):
        self._notes, self._deaths = notes, deaths

    def answer_part(self, part):
        with self._notes.open("a") as notes:
            notes.write(str(part.start))
        if part == PARTS[1] and self._notes.read_text().count("2") <= self._deaths:
            os.kill(os.getpid(), signal.SIGKILL)
        return bytes(part)


def answers_of(work):
    return processes.PartPool(partial(nullcontext, work), 2).answer(PARTS, unwatched)


def test_only_a_killed_childs_part_is_done_again(tmp_path):
    assert answers_of(FragileWork(tmp_path / "notes", deaths=2)) == list(map(bytes, PARTS))
    assert sorted((tmp_path / "notes").read_text()) == list("02223")


def test_a_part_that_kills_every_child_is_given_up(tmp_path):
    with pytest.raises(processes.ProcessesDiedError, match="3 processes died"):
        answers_of(FragileWork(tmp_path / "notes", deaths=3))


def test_a_fault_in_a_child_is_raised_with_its_traceback(tmp_path):
    with pytest.raises(RuntimeError, match=r"(?s)answer_part.*IsADirectoryError"):
        answers_of(FragileWork(tmp_path, deaths=0))


def group_of(leader):
    rows = subprocess.check_output(["ps", "-A", "-o", "pgid=,stat="], text=True).splitlines()
    return [row for row in map(str.split, rows) if int(row[0]) == leader and row[1][0] != "Z"]


@pytest.mark.tools
@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize(
    ("send", "number", "said"), [(os.killpg, signal.SIGINT, "Aborted!"), (os.kill, signal.SIGKILL, "")]
)
def test_no_child_outlives_the_command(tmp_path, method, send, number, said):
    nodes = [node(f"n{index}", cpu="1k", pods="5000") for index in range(50)]
    many = [deployment(f"app{index}", 100, cpu=f"{index + 1}m", memory="1") for index in range(400)]
    for name, document in {"cluster": listing(*nodes), "many": listing(*many), "packing": PACKING}.items():
        (tmp_path / name).write_text(json.dumps(document))
    program = f"import multiprocessing as m, web.main; m.set_start_method({method!r}); web.main.main()"
    command = [
        sys.executable,
        "-c",
        program,
        *["compare", "-c", "cluster", "--with", "packing", "many", "--processes", "2"],
    ]
    # A shell's background job, such as CI's, hands down an ignored SIGINT.
    as_in_a_terminal = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, process_group=0, preexec_fn=as_in_a_terminal
    ) as parent:
        # With spawn, multiprocessing starts a helper of its own.
        until(lambda: len(group_of(parent.pid)) >= 3 + (method == "spawn"))
        time.sleep(0.1)  # The parent itself ignores Ctrl-C for the instant in which it starts a child.
        send(parent.pid, number)
        lines = [line for line in parent.stderr.read().splitlines() if line and not line.endswith("s)")]
    until(lambda: not group_of(parent.pid))
    assert "\n".join(lines) == said
