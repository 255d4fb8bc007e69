"""Measuring in a new process, which starts as cold as a command does."""

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Literal, TypeVar

R = TypeVar("R")


def in_new_process(function: Callable[..., R], *arguments: object) -> R:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def mebibytes(field: Literal["VmRSS", "VmHWM"]) -> float:
    """This process's resident size, now or at its peak. Unlike getrusage, it ignores the parent's peak."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return int(next(line for line in lines if line.startswith(field)).split()[1]) / 1024
