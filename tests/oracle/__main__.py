"""Record what the real kube-scheduler and controllers do on random clusters, and hold Stowage against it."""

import json
import re
import signal
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

import click

from tests.oracle import configs, recorder, scenarios
from tests.oracle.cases import case_name, case_paths, read_case, write_case
from tests.oracle.comparer import disagreements
from tests.oracle.controlplane import ControlPlane, MissingBinariesError
from tests.oracle.operations import comparer as operations_comparer
from tests.oracle.operations import recorder as operations_recorder
from tests.oracle.scenarios.devices import DEVICE_FAMILIES, exists_in

EXISTING = click.Path(exists=True, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.argument("folder", type=FOLDER)
@click.option("--seed", "seeds", type=int, multiple=True, required=True, help="Repeatable.")
@click.option(
    "--family",
    "families",
    type=click.Choice([*scenarios.FAMILIES, *DEVICE_FAMILIES]),
    multiple=True,
    help="Default: all those without devices.",
)
@click.option("--devices", is_flag=True, help="Take all the families with devices that the version has.")
@click.option("--minor", type=int, default=34, show_default=True, help="Of the Kubernetes that will record.")
def generate(folder, seeds, families, devices, minor):
    """Write a scenario for each family and seed into FOLDER."""
    folder.mkdir(parents=True, exist_ok=True)
    families += tuple(family for family in DEVICE_FAMILIES if devices and exists_in(family, minor))
    for family in families or scenarios.FAMILIES:
        for seed in seeds:
            scenario = scenarios.generate(family, seed, minor)
            (folder / f"{family}-{seed}.json").write_text(json.dumps(scenario))


@main.command()
@click.argument("folder", type=FOLDER)
@click.argument("files", type=EXISTING, nargs=-1, required=True)
@click.option("--feature-gates", default="", help="Such as A=true,B=false. Added to each scenario's own.")
def record(folder, files, feature_gates):
    """Run scenario FILES on the kube-scheduler in KUBE_BIN, and write the cases into FOLDER."""
    given = {name: value == "true" for name, value in re.findall(r"(\w+)=(\w+)", feature_gates)}
    by_gates = defaultdict(dict)
    for file in files:
        scenario = json.loads(file.read_text())
        by_gates[frozenset((scenario.get("feature_gates", {}) | given).items())][file.stem] = scenario
    for gates, group in by_gates.items():
        with ControlPlane.with_gates(dict(sorted(gates))) as plane:
            for name, scenario in group.items():
                case = recorder.record(plane, scenario)
                write_case(folder, name, case)
                click.echo(f"{name}: {tally(outcomes(case))}")


@main.command()
def record_configs():
    """Ask kube-scheduler which of the edge configurations it starts with, for the corpus."""
    with ControlPlane() as plane:
        configs.record_verdicts(plane)


@main.command()
@click.argument("cases", type=EXISTING, nargs=-1, required=True)
def compare(cases):
    """Print where Stowage differs from CASES, which are files or folders. Exits 1 if it does."""
    decisions, wrong = Counter(), 0
    for path in case_paths(*cases):
        case = read_case(path)
        decisions += outcomes(case)
        for pod, problem in disagreements(case).items():
            wrong += 1
            click.echo(f"{case_name(path)} {pod}: {problem}")
    click.echo(f"{decisions.total() - wrong} of {decisions.total()} decisions agree ({tally(decisions)})")
    sys.exit(wrong > 0 or not decisions)


@main.command()
@click.argument("folder", type=FOLDER)
@click.option("--seed", "seeds", type=click.IntRange(0), multiple=True, required=True, help="Repeatable.")
@click.option("--count", type=click.IntRange(1), default=50, show_default=True, help="Worlds for each seed.")
@click.option(
    "--plays", type=click.IntRange(2, 26), default=2, show_default=True, help="Plays of each world."
)
def record_operations(folder, seeds, count, plays):
    """Play random rollouts and drains on the real controllers, and write a file for each seed into FOLDER."""
    for seed in seeds:
        log(f"seed {seed}")
        cases = operations_recorder.record([(seed, index) for index in range(count)], plays, log)
        write_case(folder, f"operations-{seed}", cases)


@main.command()
def record_operations_corpus():
    """Record the operations in tests/corpus again, after a change to their generator."""
    write_case(operations_comparer.OPERATIONS, "operations", operations_recorder.record_corpus(log))


@main.command()
@click.argument("files", type=EXISTING, nargs=-1, required=True)
def compare_operations(files):
    """Print where Stowage's verdict differs from FILES, which may be folders. Exits 1 if it does."""
    cases = operations_comparer.read_operations(*files)
    wrong = operations_comparer.disagreements(cases)
    for name, (grade, detail) in sorted(wrong.items(), key=lambda each: each[1].grade):
        click.echo(f"{grade}: {name} ({cases[name]['about']}): {detail}")
    grades = Counter(each.grade for each in wrong.values())
    failed = sum(not case["ok"] for case in cases.values())
    click.echo(f"{len(cases) - len(wrong)} of {len(cases)} operations agree; {failed} really failed")
    click.echo(", ".join(f"{grade}: {grades[grade]}" for grade in operations_comparer.FAULTS))
    sys.exit(bool(wrong) or not cases)


def log(message):
    click.echo(f"{time.strftime('%X')} {message}")


def outcomes(case):
    return Counter(probe["expected"]["outcome"] for probe in case["probes"])


def tally(counts):
    return ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common())


if __name__ == "__main__":
    # Unwinding on SIGTERM stops the control plane's processes too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    try:
        main(prog_name="python -m tests.oracle")
    except MissingBinariesError as error:
        sys.exit(str(error))
