"""`stowage snapshot`."""

import sys
from collections.abc import Iterator
from pathlib import Path

import click
import msgspec

from api.cli.kubeconfig import in_cluster_option, kubeconfig_options, kubeconfig_or_in_cluster, read_live
from api.cli.text import warn
from scheduler_core.manifests import Bundle
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.kinds import to_manifest


@click.command()
@kubeconfig_options
@in_cluster_option
@click.option(
    "--output", "-o", metavar="FILE", default="-", help="Where to save it.  [default: standard output]"
)
def snapshot(kubeconfig: str | None, context: str | None, in_cluster: bool, output: str) -> None:
    """Save all that scheduling reads of a real cluster, and no secret, for use with --cluster."""
    bundle = read_live(kubeconfig_or_in_cluster(kubeconfig, context, in_cluster), context)
    if output == "-":
        sys.stdout.buffer.writelines(_dump(bundle))
    else:
        try:
            Path(output).write_bytes(b"".join(_dump(bundle)))
        except OSError as error:
            raise InputError(Problem(f"cannot be written: {error.strerror}", output)) from None
    warn(bundle.warnings)


def _dump(bundle: Bundle) -> Iterator[bytes]:
    yield b'{"apiVersion": "v1", "kind": "List", "items": [\n'
    yield b",\n".join(msgspec.json.encode(to_manifest(each)) for each in bundle.objects)
    yield b"\n]}\n"
