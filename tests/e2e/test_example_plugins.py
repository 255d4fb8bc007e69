import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

from tests.support.builders import listing, node, pod, resource

EXAMPLE = Path(__file__).parents[2] / "examples" / "spot-plugins"


def install(folder):
    """Writes the metadata that pip would, from the example's own pyproject.toml."""
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    info = folder / "stowage_spot_plugins-1.0.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    for group, entries in project["entry-points"].items():
        lines = [f"[{group}]", *(f"{name} = {target}" for name, target in entries.items())]
        (info / "entry_points.txt").write_text("\n".join(lines))


def test_the_example_plugins_are_found_by_entry_point_and_steer_pods(tmp_path):
    install(tmp_path)
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
        "storageClassName": "late",
    }
    cluster = listing(
        node("spot", labels={"karpenter.sh/capacity-type": "spot"}),
        node("steady", cpu="64", memory="256Gi"),
        resource(
            "storage.k8s.io/v1",
            "StorageClass",
            "late",
            provisioner="example.com/disk",
            volumeBindingMode="WaitForFirstConsumer",
        ),
        resource("v1", "PersistentVolumeClaim", "data", "default", spec=spec),
    )
    pods = listing(
        pod("web"), pod("db", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}])
    )
    (tmp_path / "cluster.json").write_text(json.dumps(cluster))
    command = [Path(sys.executable).with_name("stowage"), "whatif", "--cluster", tmp_path / "cluster.json"]
    run = subprocess.run(
        [*command, "--config", EXAMPLE / "config.yaml", "--explain", "-o", "json", "-"],
        input=json.dumps(pods),
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (tmp_path, EXAMPLE)))},
        capture_output=True,
        text=True,
        check=True,
    )
    web, db = json.loads(run.stdout)["placements"]
    assert (web["node"], web["nodes"]["spot"]["scores"]["PreferSpot"]) == ("spot", 200)
    assert (db["node"], db["nodes"]["spot"]["reasons"]) == ("steady", ["node(s) were spot nodes"])
