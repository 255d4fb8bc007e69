"""The share of recorded unschedulable pods that get a fix, with every fix applied and checked.

python -m benchmarks.fixes [CASE or FOLDER]... [--nodes 5000]
"""

import argparse
import sys
import time
from collections import Counter
from pathlib import Path

from tests.oracle.cases import CORPUS, case_name, case_paths, read_case
from tests.support.asking import state_of
from tests.support.builders import deployment, node, pod
from tests.support.fix_checks import asked, check_case

TARGET = 0.95


def coverage(paths):
    tally, kinds = Counter(), Counter()
    for path in case_paths(*paths):
        case = read_case(path)
        if case["config"].get("extenders") or case.get("sequence"):
            continue
        for name, fixes, broken in check_case(case):
            placing = any(each["outcome"] == "scheduled" for each in fixes)
            tally.update(pods=1, fixed=bool(fixes), placing=placing, fixes=len(fixes), broken=len(broken))
            kinds.update(kind for each in fixes for kind in each["kinds"])
            if not fixes:
                print(f"no fix: {case_name(path)} {name}")
            for each in broken:
                print(f"does not hold: {case_name(path)} {name}: {each['summary']}")
    share = tally["fixed"] / max(tally["pods"], 1)
    print(f"{tally['fixed']} of {tally['pods']} pods get a fix ({share:.1%}), {tally['placing']} scheduled")
    print(f"{tally['fixes']} fixes applied, {tally['broken']} did not hold: {dict(kinds.most_common())}")
    return share >= TARGET and not tally["broken"]


def speed(size):
    """On nearly full nodes, a fifth of them tainted."""
    taint = [{"key": "dedicated", "value": "batch", "effect": "NoSchedule"}]
    nodes = [node(f"n{i}", zone=f"z{i % 3}", taints=taint if i % 5 == 0 else []) for i in range(size)]
    pods = [pod(f"p{i}-{j}", nodeName=f"n{i}") for i in range(size) if i % 5 for j in range(3)]
    start = time.process_time()
    state = state_of(nodes + pods)
    loading = time.process_time() - start
    for title, manifest in (
        ("1 pod", pod("big", cpu="2")),
        ("100 replicas", deployment("web", 100, cpu="2")),
    ):
        start = time.process_time()
        fixes = asked(state, [manifest], fixes=True)["placements"][0]["fixes"]
        spent = time.process_time() - start
        print(f"{title} on {size} nodes: {len(fixes)} fixes, {spent:.2f} s, {spent / loading:.1f} x loading")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[CORPUS])
    parser.add_argument("--nodes", type=int, help="also time the search on a cluster of this size")
    arguments = parser.parse_args()
    met = coverage(arguments.paths)
    if arguments.nodes:
        speed(arguments.nodes)
    sys.exit(0 if met else 1)
