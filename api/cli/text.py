"""Plain text for terminals, in kubectl's manner: aligned columns that grep and awk can read."""

import sys
from collections.abc import Iterable, Iterator, Sequence

import click


def printable(text: str) -> str:
    """Text from a cluster must not be able to move the cursor or recolour the terminal."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def columns(header: Sequence[str], rows: Iterable[Sequence[object]], indent: str = "") -> Iterator[str]:
    cells = [list(header), *([printable(str(cell)) for cell in row] for row in rows)]
    widths = [max(len(row[index]) for row in cells) for index in range(len(header))]
    for row in cells:
        yield indent + "   ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def percent(share: float) -> str:
    return f"{share:.0%}"


def output_option(*reports: str) -> click.Option:
    formats = click.Choice(["table", "json", *reports])
    return click.Option(
        ["--output", "-o"], type=formats, default="table", show_default=True, help="The format."
    )


def write(chunks: Iterable[bytes]) -> None:
    sys.stdout.buffer.writelines(chunks)
    sys.stdout.flush()


def show(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(printable(line))


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        click.echo(f"warning: {printable(warning)}", err=True)
