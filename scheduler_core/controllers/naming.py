"""Names and uids that look like Kubernetes' own, yet are the same for the same input."""

from collections.abc import Callable, Iterator
from hashlib import blake2b
from itertools import count
from typing import Any

from scheduler_core.objects.meta import KubeObject, ObjectMeta, OwnerReference

_ALPHABET = b"bcdfghjklmnpqrstvwxz2456789"
_TO_ALPHABET = bytes(_ALPHABET[byte % len(_ALPHABET)] for byte in range(256))
_MAX_PREFIX = 58


def suffix(seed: str | bytes, length: int = 5) -> str:
    data = seed.encode() if isinstance(seed, str) else seed
    return blake2b(data, digest_size=length).digest().translate(_TO_ALPHABET).decode()


def generated_name(prefix: str, seed: str) -> str:
    return prefix[:_MAX_PREFIX] + suffix(f"{prefix} {seed}")


def free_names(prefix: str, taken: Callable[[str], bool], start: int = 0) -> Iterator[str]:
    names = (generated_name(prefix, str(number)) for number in count(start))
    return (name for name in names if not taken(name))


def uid(seed: str) -> str:
    """A repeatable UUID. It has version 8, which tells it from an API server's version 4."""
    digits = blake2b(seed.encode(), digest_size=15).hexdigest()
    return f"{digits[:8]}-{digits[8:12]}-8{digits[12:15]}-8{digits[15:18]}-{digits[18:]}"


def made_here(obj: KubeObject) -> bool:
    """Whether Stowage gave the object its uid."""
    return is_own_uid(obj.metadata.uid)


def is_own_uid(value: str) -> bool:
    return len(value) == 36 and value[13:15] == "-8" and value[18:20] == "-8"


def owned_by(owner: KubeObject) -> tuple[OwnerReference]:
    return (OwnerReference(owner.api_version, owner.kind, owner.name, owner.metadata.uid, controller=True),)


def dependant_metadata(owner: KubeObject, **fields: Any) -> ObjectMeta:
    """The metadata of a new object that the owner controls."""
    return ObjectMeta(namespace=owner.namespace, owner_references=owned_by(owner), **fields)
