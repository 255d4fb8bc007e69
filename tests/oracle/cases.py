"""A case on disk: gzipped JSON of `about`, `config`, `cluster` and `probes`.

`cluster` holds objects as the API server stored them. A probe is a `pod` as its author typed it, and
what was `expected`. Each probe is tried alone, unless the case has `sequence`: then a scheduled pod stays.

`kubernetes` and `feature_gates` say what recorded it, if not 1.34 with its defaults. With devices, a
scheduled pod has its claims' `allocations`, and `same_devices` says that chance had no part in them.
`refused` lists the claims that the API server did not accept.
"""

import gzip
import json
from pathlib import Path

CORPUS = Path(__file__).parent.parent / "corpus"
SUFFIX = ".json.gz"
EXTENDED = "(extended resources)"
"""Among a pod's `allocations`, the name of the claim that the scheduler made."""


def key_of(obj):
    return "{namespace}/{name}".format(**obj["metadata"])


def read_case(path):
    return json.loads(gzip.decompress(path.read_bytes()))


def write_case(folder, name, case):
    folder.mkdir(parents=True, exist_ok=True)
    text = json.dumps(case, separators=(",", ":"))
    (folder / f"{name}{SUFFIX}").write_bytes(gzip.compress(text.encode(), mtime=0))


def case_paths(*paths):
    return [file for path in paths for file in (sorted(path.glob(f"*{SUFFIX}")) if path.is_dir() else [path])]


def case_name(path):
    return path.name.removesuffix(SUFFIX)
