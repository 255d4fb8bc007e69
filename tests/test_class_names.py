"""A class name means one thing, and each class of the core says what it is."""

import ast
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parent.parent
MODELS = "scheduler_core/store/models"

# The only names that two classes may share, with the files that define them.
SHARED_NAMES = {
    # A Kubernetes kind, and the Django model for its rows, which the released migrations name.
    "Node": {"scheduler_core/objects/node.py", f"{MODELS}/objects.py"},
    "Pod": {"scheduler_core/objects/pod.py", f"{MODELS}/objects.py"},
    "PriorityClass": {"scheduler_core/objects/policy.py", f"{MODELS}/objects.py"},
    "TopologyLink": {"scheduler_core/objects/links.py", f"{MODELS}/objects.py"},
    # A released name of `scheduler_core.sdk`, and a Django model that the released migrations name.
    "Cluster": {"scheduler_core/framework/plugin.py", f"{MODELS}/clusters.py"},
    "Event": {"scheduler_core/framework/events.py", f"{MODELS}/history.py"},
    "Reservation": {"scheduler_core/framework/plugin.py", f"{MODELS}/scheduling.py"},
    # Upstream has both a type of the API and a plugin of this name.
    "NodeAffinity": {"scheduler_core/objects/pod.py", "scheduler_core/plugins/node_affinity.py"},
}


def classes(*packages):
    """Each module-level class, with its file. Nested ones, such as `Meta`, go by their parent's name."""
    for package in packages:
        for path in sorted((ROOT / package).rglob("*.py")):
            if "migrations" not in path.relative_to(ROOT).parts:
                for node in ast.parse(path.read_text(encoding="utf-8")).body:
                    if isinstance(node, ast.ClassDef):
                        yield path.relative_to(ROOT).as_posix(), node


def test_no_two_classes_share_a_name():
    files = defaultdict(set)
    for file, node in classes("scheduler_core", "tasks", "api", "web"):
        files[node.name.lstrip("_")].add(file)
    assert {name: each for name, each in files.items() if len(each) > 1} == SHARED_NAMES


def test_each_class_of_the_core_and_the_tasks_has_a_docstring():
    found = classes("scheduler_core", "tasks")
    assert [f"{file}: {node.name}" for file, node in found if not ast.get_docstring(node)] == []
