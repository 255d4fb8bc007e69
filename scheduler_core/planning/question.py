"""What the requests and results of all questions have in common, and their JSON form."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, TypeVar, cast, dataclass_transform

import msgspec
from msgspec import Meta, Struct, inspect
from msgspec.structs import astuple, replace

from scheduler_core.framework import config
from scheduler_core.manifests import Bundle, dispatch, read_manifests
from scheduler_core.manifests.schema import shape_of
from scheduler_core.objects.cluster_version import (
    SETTING,
    KubernetesVersion,
    KubernetesVersionSpec,
    parse_gates,
    parse_version,
)
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.interrupts import check_interrupt
from scheduler_core.objects.kinds import to_manifest
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.unknowns import Unknown

if TYPE_CHECKING:
    from scheduler_core.planning.afterwards import BeforeAndAfter

Json = dict[str, Any]
Manifest = dict[str, Any]
Progress = Callable[[int, int], None]
"""Called with the steps done and the steps in all, or 0 when that is unknown. It may raise, to cancel."""
Verdict = Literal["yes", "no", "unknown"]

T = TypeVar("T")


@dataclass(frozen=True)
class Input:
    """One way for people to give a request's field: as an option, or in a form.

    It goes in the field's `Annotated`, more than once if there are several ways. A field without one gets
    an option and a form field from its name and type.
    """

    flags: tuple[str, ...] = ()
    """A name without a hyphen, such as NODE, stands for the command's arguments."""
    metavar: str = ""
    label: str = ""
    help: str = ""
    """In place of the field's description."""
    value: str = ""
    """The option takes no argument, and gives the field this value."""
    parse: Callable[[str], object] | None = None
    """Turns one typed value, such as `deployment/shop/web=3`, into its JSON form. Raises ValueError."""
    document: bool = False
    """Whether it is YAML or JSON: a file on the command line, and a text area in a form."""
    items: Callable[[Any, str], list[Any]] | None = None
    """For a field that is a list: the items that a document of this name adds. Raises InputError."""
    kinds: tuple[str, ...] = ()
    """A document with one of these as its `kind` may be sent in place of a whole request."""


class JsonValue:
    """A value that is not held the way that its JSON is written."""

    json_type: ClassVar[Any]

    def to_json(self) -> object:
        raise NotImplementedError

    @classmethod
    def from_json(cls, data: Any) -> Self:
        """The inverse of `to_json`, for trusted data."""
        raise NotImplementedError


class Manifests(JsonValue):
    """Kubernetes objects in a request: typed, validated and free of secrets. In JSON, a list of manifests."""

    json_type: ClassVar[Any] = list[Manifest]

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Manifests) and self.bundle.objects == other.bundle.objects

    @classmethod
    def of(cls, *objects: KubeObject) -> Self:
        return cls(Bundle(list(objects)))

    @classmethod
    def read(cls, data: object, hash_key: bytes) -> Self | None:
        """From a user's JSON, or from a bundle that is read already. An empty list counts as not given."""
        if isinstance(data, Bundle):
            return cls(data)
        if not isinstance(data, list | tuple):
            raise refusal("", "expected a list of objects")
        return cls(read_manifests(list(data), "", hash_key=hash_key)) if data else None

    @classmethod
    def from_json(cls, data: Any) -> Self:
        typed = ((each, dispatch.model_for(each["apiVersion"], each["kind"])) for each in data)
        return cls(Bundle([msgspec.convert(each, model) for each, model in typed if model]))

    def to_json(self) -> object:
        return list(map(to_manifest, self.bundle.objects))


class OneManifest(Manifests):
    """Exactly one Kubernetes object in a request. In JSON, its manifest."""

    json_type = Manifest

    @classmethod
    def read(cls, data: object, hash_key: bytes) -> Self:
        bundle = read_manifests([data], "", hash_key=hash_key)
        if len(bundle.objects) != 1:
            raise refusal("", "expected one object of a kind that scheduling reads")
        return cls(bundle)

    @classmethod
    def from_json(cls, data: Any) -> Self:
        return super().from_json([data])

    def to_json(self) -> object:
        return to_manifest(self.bundle.objects[0])


@dataclass_transform(frozen_default=True, field_specifiers=(msgspec.field,))
class Request(Struct, rename="camel", forbid_unknown_fields=True, omit_defaults=True, frozen=True):
    """A struct that users write. Raise ValueError in `__post_init__` to refuse it."""

    @classmethod
    def in_full(cls, data: object) -> object:
        """Writes out a short form that users may give in place of the struct's JSON."""
        return data

    def cleaned(self) -> Self:
        """Checks the fields that hold free-form documents, and drops what must not be stored."""
        return self


class QuestionRequest(Request, kw_only=True):
    """The base of every question's request."""

    accept: Annotated[
        tuple[str, ...],
        Meta(description="Turn the unknowns that have this code or kind into warnings."),
        Input(metavar="CODE|KIND", label="Unknowns to accept"),
    ] = ()
    kubernetes_version: Annotated[
        str,
        Meta(description="Answer as this version of Kubernetes, such as 1.36, in place of the cluster's."),
        Input(label="Kubernetes version"),
    ] = ""
    feature_gates: Annotated[
        dict[str, bool],
        Meta(description="Turn these feature gates of Kubernetes on or off."),
    ] = {}
    config: Annotated[
        Json | None,
        Meta(description="A KubeSchedulerConfiguration to use in place of the cluster's."),
        Input(("--config",), "FILE", "Scheduler configuration", document=True),
    ] = None
    warnings: Annotated[
        tuple[str, ...], Meta(description="Warnings from reading the manifests. The result repeats them.")
    ] = ()
    unknowns: Annotated[
        tuple[Unknown, ...], Meta(description="Unknowns from reading the manifests. The result repeats them.")
    ] = ()

    @classmethod
    def in_full(cls, data: object) -> object:
        return with_version_read(data)

    @classmethod
    def with_implied(cls, given: Json, config_name: str = "current") -> Json:
        """Adds the fields that people need not give, because their other inputs imply them."""
        return given

    @property
    def bundle(self) -> Bundle | None:
        """The request's manifests, if it has any."""
        return next((each.bundle for each in astuple(self) if isinstance(each, Manifests)), None)

    @property
    def asked_version(self) -> KubernetesVersionSpec:
        """Its own version and gates. Where they say nothing, a setting among its manifests counts."""
        asked = KubernetesVersionSpec(self.kubernetes_version, self.feature_gates)
        for obj in reversed(self.given_objects):
            if isinstance(obj, KubernetesVersion) and obj.name == SETTING:
                asked = asked.over(obj.spec)
        return asked

    @property
    def given_objects(self) -> list[KubeObject]:
        """Those of its manifests, and those that its scenario applies."""
        steps = getattr(getattr(self, "scenario", None), "changes", ())
        applied = (obj for step in steps if step.apply for obj in step.apply.bundle.objects)
        return [*(self.bundle.objects if self.bundle else ()), *applied]

    def other_versions(self) -> Sequence[str]:
        """The versions that parts of it are answered as."""
        return ()

    @property
    def is_heavy(self) -> bool:
        """Whether it costs much more than placing some pods once."""
        return True

    def in_words(self) -> str:
        """What is asked, in one line. It leaves out the scenario."""
        return (self.__doc__ or "").partition("\n")[0]

    def other_configs(self) -> Iterator[tuple[str, Json]]:
        """The scheduler configurations that it holds besides `config`, each with the path of its field."""
        return iter(())

    def normalized(self) -> Self:
        """Moves what came with the manifests, such as warnings and a configuration, to its own fields."""
        bundle = self.bundle or Bundle()
        warnings = tuple(distinct(self.warnings, bundle.warnings))
        applied = getattr(getattr(self, "scenario", None), "unknowns", ())
        unknowns = tuple(distinct(self.unknowns, bundle.unknowns, applied))
        own_config = bundle.config if self.config is None else self.config
        return replace(self, warnings=warnings, unknowns=unknowns, config=own_config)


def with_version_read(data: object) -> object:
    """A struct's JSON with `kubernetesVersion` in the form 1.33, and `featureGates` as a mapping."""
    if not isinstance(data, dict):
        return data
    read = dict(data)
    if (version := read.pop("kubernetesVersion", None)) not in (None, ""):
        read["kubernetesVersion"] = parsed_field("kubernetesVersion", parse_version, version)
    if isinstance(gates := read.pop("featureGates", None), str):
        gates = parsed_field("featureGates", parse_gates, gates)
    return read if gates is None else read | {"featureGates": gates}


def parsed_field(field: str, parse: Callable[[Any], T], given: object) -> T:
    """Turns the parser's ValueError into an InputError that names the field."""
    try:
        return parse(given)
    except ValueError as error:
        raise refusal(field, str(error)) from None


class Result(Struct):
    """A struct that is part of an answer."""


class QuestionResult(Result, kw_only=True, dict=True):
    """The base of every question's result.

    A question sets `ok` if nothing is known to fail, and lists its `unknowns`. `Question.ask` concludes.
    """

    ok: Annotated[bool, Meta(description="Whether the command line would exit 0.")]
    verdict: Annotated[Verdict, Meta(description="yes, no or unknown.")] = "no"
    unknowns: Annotated[list[Unknown], Meta(description="What bears on the answer and is not known.")] = []
    revision: Annotated[int, Meta(description="The revision that was asked about; 0 for files.")] = 0
    kubernetes_version: Annotated[str, Meta(description="The version whose rules it follows.")] = "1.34"
    """Results that were saved without one followed 1.34."""
    warnings: list[str] = []

    # These have no annotation, so they are not fields and stay out of the JSON.
    states = cast("BeforeAndAfter | None", None)
    """A question sets it if its result has a map."""
    doubts = cast("Sequence[list[Unknown]]", ())
    """If every failure may be due to what is not known: for each pod that fails, those unknowns."""

    def __post_init__(self) -> None:
        # Results that were saved in format 1 have no verdict.
        if self.ok:
            self.verdict = "yes"

    def conclude(self, accepted: Sequence[str]) -> None:
        """Sets the verdict. A yes needs every unknown to be accepted, which makes it a warning."""
        self.warnings += (str(each) for each in self.unknowns if each.is_accepted(accepted))
        self.unknowns = [each for each in self.unknowns if not each.is_accepted(accepted)]
        self.verdict = "no" if not self.ok else "unknown" if self.unknowns else "yes"
        # To accept a doubt is to take the failure as it stands.
        if self.doubts and not any(all(one.is_accepted(accepted) for one in each) for each in self.doubts):
            self.verdict = "unknown"
        self.ok = self.verdict == "yes"

    def json_chunks(self) -> Iterator[bytes]:
        """The JSON form. A result that can be large gives it in pieces."""
        yield encode(self) + b"\n"

    def for_saving(self, *, brief: bool) -> Self:
        """The result as it is stored. A `brief` one may be cut to what a page can show."""
        return self


R = TypeVar("R", bound=Request)


def encode(value: object) -> bytes:
    """A request, a result or a part of one, as JSON text."""
    return msgspec.json.encode(value, enc_hook=lambda each: each.to_json())


def to_json(value: object) -> Any:
    """A request, a result or a part of one, as plain dicts and lists."""
    return msgspec.json.decode(encode(value))


def from_json(kind: type[T], data: object) -> T:
    """The inverse of `encode` and `to_json`, for trusted data. What users send goes to `read_request`."""
    if isinstance(data, bytes):
        return msgspec.json.decode(data, type=kind, dec_hook=_decode_value)
    return msgspec.convert(data, kind, dec_hook=_decode_value)


def _decode_value(kind: type[JsonValue], data: object) -> JsonValue:
    return kind.from_json(data)


def read_request(kind: type[R], document: object, source: str = "", *, hash_key: bytes = b"") -> R:
    """A user's JSON as a request, validated and free of secrets. Raises an InputError that names the field.

    Parts that are typed already, such as a `Bundle` or a `Scenario`, are taken as they are.
    """
    warnings: list[str] = []

    def with_objects(data: Any, shape: inspect.Type, path: str) -> Any:
        match bare(shape):
            case inspect.CustomType(cls) if data is not None and not isinstance(data, cls):
                with within(path):
                    found = cls.read(data, hash_key)  # type: ignore[attr-defined]
                warnings.extend(found.bundle.warnings if found else ())
                return found
            case inspect.StructType(cls, fields) if issubclass(cls, Request) and isinstance(
                data := cls.in_full(data), dict
            ):
                return data | {
                    name: with_objects(data[name], each.type, f"{path}.{name}".lstrip("."))
                    for each in fields
                    if (name := each.encode_name) in data
                }
            # A list that is too long is left unread, for `convert` to refuse.
            case inspect.VarTupleType(item, max_length=most) if isinstance(data, list | tuple) and len(
                data
            ) <= (most or len(data)):
                return [with_objects(each, item, f"{path}[{index}]") for index, each in enumerate(data)]
        return data

    with within("", source):
        request = convert(with_objects(document, shape_of(kind), ""), kind).cleaned()
    if warnings:
        return replace(request, warnings=tuple(distinct(getattr(request, "warnings", ()), warnings)))
    return request


def bare(shape: inspect.Type) -> inspect.Type:
    """A type without its description, and without `| None`."""
    match shape:
        case inspect.Metadata(inner) | inspect.UnionType((inner, inspect.NoneType())):
            return bare(inner)
    return shape


def convert(document: object, kind: type[T]) -> T:
    """A user's JSON as a struct that holds no manifests, or an InputError that names the field."""
    try:
        return config.convert(document, kind)
    except InputError as error:
        raise InputError(*(each._replace(object="") for each in error.problems)) from None


def unwatched(done: int, total: int) -> None:
    """The progress callback of a question that no one follows."""
    check_interrupt()


def refusal(field: str, message: str) -> InputError:
    return InputError(Problem(message, field=field))


@contextmanager
def within(field: str, source: str = "") -> Iterator[None]:
    """Adds to each problem raised inside which part of the request it is in."""
    try:
        yield
    except InputError as error:
        raise InputError(*(_placed(each, field, source) for each in error.problems)) from None


def _placed(problem: Problem, field: str, source: str) -> Problem:
    problem = problem._replace(source=source or problem.source, line=None)
    if problem.object:
        return problem._replace(object=f"{field}: {problem.object}".removeprefix(": "))
    return problem._replace(field=f"{field}.{problem.field}".strip("."))


def some(names: Sequence[str], most: int = 3, total: int = 0) -> str:
    """Such as "a, b, c and 2 more". Give the `total` if `names` is not the whole list."""
    shown, total = names[:most], total or len(names)
    return ", ".join(shown) + (f" and {total - len(shown):,} more" if total > len(shown) else "")


def distinct(*groups: Iterable[T]) -> list[T]:
    return list(dict.fromkeys(each for group in groups for each in group))
