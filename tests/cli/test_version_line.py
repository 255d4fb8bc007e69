"""A table says which version of Kubernetes answered."""

from tests.support.builders import node, pod

FILES = {"cluster": [node("a"), pod("p")]}


def test_a_table_names_any_version_but_the_default(run):
    lines = run("whatif --kubernetes-version 1.36").stdout.splitlines()
    assert lines[-2:] == ["Answered as Kubernetes 1.36.", "Verdict: yes."]
    assert "Answered" not in run("whatif").stdout
