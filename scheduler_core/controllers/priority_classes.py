"""The API server's rules for PriorityClasses: one default at most, and the system's own stay."""

from collections.abc import Iterable

from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.policy import SYSTEM_PRIORITIES, PriorityClass


def default_of(classes: Iterable[PriorityClass]) -> PriorityClass | None:
    """A race can leave a real cluster with several defaults. The lowest then counts."""
    return min((each for each in classes if each.global_default), key=lambda each: each.value, default=None)


def check_default(new: PriorityClass, existing: Iterable[PriorityClass]) -> None:
    """Raises InputError if creating or updating the class would add a second default."""
    defaults = {each.name: each for each in existing if each.global_default}
    if new.global_default and new.name not in defaults and (default := default_of(defaults.values())):
        message = (
            f"{default.name} is the default already, and only one class can be; change {default.name} first"
        )
        raise InputError(Problem(message, object=str(new.ref), field="globalDefault"))


def is_system_class(obj: KubeObject) -> bool:
    return isinstance(obj, PriorityClass) and obj.name in SYSTEM_PRIORITIES


def check_deletion(obj: KubeObject) -> None:
    if is_system_class(obj):
        raise InputError(Problem("is a system priority class, and cannot be deleted", object=str(obj.ref)))
