"""The contract between the framework and a plugin. A plugin overrides only the stages it takes part in."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, TypeVar, dataclass_transform

import msgspec
from msgspec import Struct

from scheduler_core.framework.events import Event
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.releases import DEFAULT_RELEASE, Release
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Column, Ints
from scheduler_core.state.pod_info import PodInfo
from scheduler_core.state.view import NodeView

if TYPE_CHECKING:
    from scheduler_core.framework.cycle import Cycle
    from scheduler_core.framework.decision import Declined, Nomination
    from scheduler_core.framework.groups import GroupCycle, GroupDecision
    from scheduler_core.framework.verdicts import Verdicts

T = TypeVar("T", bound=KubeObject)

MAX_SCORE = 100


@dataclass_transform(frozen_default=True, field_specifiers=(msgspec.field,))
class Args(Struct, rename="camel", forbid_unknown_fields=True, frozen=True):
    """A plugin's `args` in the configuration. Raise ValueError in `__post_init__` to refuse them."""

    ignores_unknown_fields: ClassVar[bool] = False
    """They then get a warning. It is for a plugin that once took no arguments, and ignored any."""

    def check_release(self, release: Release) -> None:
        """Raise ValueError to refuse what this version of Kubernetes, with its gates, does not accept."""

    def note_for_release(self, release: Release) -> str:
        """A warning about a field, which starts with that field's name. Empty if there is none."""
        return ""


class Skip(Enum):
    """The type of SKIP."""

    SKIP = auto()


SKIP = Skip.SKIP
"""The plugin has nothing to say about this pod at the stage that follows."""


class Reads(Enum):
    """What a plugin's filter or score reads, which tells the framework how long a result stays true."""

    NODES = auto()
    """Node objects only."""
    TOTALS = auto()
    """One node and the sums of its pods' requests. `signature` must tell apart pods of different sizes."""
    OWN_NODE = auto()
    """One node and the pods on it. After a placement only that node is evaluated again."""
    CLUSTER = auto()
    """Anything. Evaluated for every pod."""


class Reason(NamedTuple):
    """One reason why a node was rejected."""

    code: str
    """Stable across releases, for programs."""
    message: str
    """kube-scheduler's sentence."""


class Rejection(NamedTuple):
    """Why a plugin rejects a node."""

    reasons: tuple[Reason, ...]
    unresolvable: bool
    """Whether evicting pods from the node cannot help."""

    @staticmethod
    def of(code: str, message: str, *, unresolvable: bool) -> Rejection:
        return Rejection((Reason(code, message),), unresolvable)

    @property
    def messages(self) -> list[str]:
        return [reason.message for reason in self.reasons]


class Wait(NamedTuple):
    """A request to wait: ask again later, and give up when `seconds` have passed since the first time."""

    seconds: float
    plugin: str = ""


class PluginError(Exception):
    """A fault that ends one pod's attempt."""


class Refused(Exception):  # noqa: N818 - an answer as often as an error
    """The pod cannot stay on its reserved node. Raise it from Reserve, Permit, PreBind or Bind."""

    def __init__(self, message: str, plugin: str = "", retriable: bool = False) -> None:
        super().__init__(message)
        self.message = message
        self.plugin = plugin
        self.retriable = retriable


class Reservation(Struct):
    """A pod's hold on a node until it is bound. It is stored, so any worker can carry on from it."""

    pod: str
    uid: str
    node: str
    profile: str
    notes: dict[str, Any] = {}
    """By plugin name, JSON that Reserve leaves for the later stages."""
    gang: str = ""
    """Shared by reservations that are bound together or not at all."""
    gang_timeout: float = 0
    """How many seconds they wait for each other."""
    spare: bool = False
    """Beyond the gang's minimum: it waits for the others, and they do not wait for it."""


class Cluster(Protocol):
    """The cluster, as the stages from Reserve on may read and change it."""

    def get(self, kind: type[T], key: str) -> T | None: ...
    def put(self, obj: KubeObject) -> object: ...
    def bind(self, pod: Pod) -> object: ...


class FrameworkHandle(NamedTuple):
    """What a plugin may know of the scheduler that it is part of."""

    release: Release = DEFAULT_RELEASE


class Plugin:
    """The base class of scheduler plugins. One instance serves one profile, in one thread at a time."""

    name: ClassVar[str]
    args_type: ClassVar[type[Args]] = Args
    reads: ClassVar[Reads] = Reads.CLUSTER
    rejections: ClassVar[tuple[Rejection, ...]] = ()
    """What the filter's codes 1, 2, ... mean."""
    wakes_on: ClassVar[Event] = Event.ANY
    """The kinds of change that `could_help` is asked about."""
    awaits: ClassVar[str] = "any change to the cluster"
    """`could_help` in words."""
    treats_replicas_alike: ClassVar[bool] = False
    """True if it rejects pods that differ only in name alike. A filter's `signature` says so too."""
    settles_score: ClassVar[bool] = False
    """True if, once it is settled, it gives each replica the same score on all nodes, whatever it `reads`."""
    costly: ClassVar[bool] = False
    """Whether the filter should be shown only the nodes that earlier filters let through."""
    may_evict: ClassVar[bool] = True
    """False has its PostFilter run even in a question that never preempts."""
    needs: ClassVar[Mapping[str, str]] = {}
    """Of "preFilter" and "preScore", those without which the next stage cannot run, and its error then."""
    idle_at: ClassVar[tuple[str, ...]] = ()
    """Extension points that a configuration may list it at, though it does nothing there."""
    point_needs: ClassVar[Mapping[str, str]] = {}
    """By extension point, the feature of a release without which the plugin does not extend it."""
    group_priority: ClassVar[int] = 0
    """When several plugins give a pod a `group_key`, the highest gets it. The built-in ones are below 0."""
    framework_handle = FrameworkHandle()
    """Set before `__init__` is called."""

    def __init__(self, args: Any) -> None:
        self.args = args

    def close(self) -> None:
        """Release what `__init__` acquired."""

    def signature(self, pod: PodInfo) -> Hashable:
        """Equal for pods that get equal filter and score results. Unused with `Reads.CLUSTER`."""
        return pod.shape, pod.index_entries

    def is_settled(self, cycle: Cycle) -> bool:
        """Whether the pod's replicas need no PreFilter, PreScore or Reserve from this plugin.

        They must get the same answers from the first two wherever pods go, for as long as the state has
        the same `epoch`. Replicas differ only in their names and, if they have any, their volumes.
        """
        return False

    def pre_enqueue(self, pod: Pod) -> str | None:
        """Why the pod must stay out of the queue, if it must."""
        return None

    def sort_key(self, pod: Pod, position: int) -> tuple[Any, ...]:
        """QueueSort: the lowest goes first. `position` rises with the time of entering the queue."""
        raise NotImplementedError

    def rearrange(self, state: ClusterState, waiting: Iterable[tuple[Pod, int]]) -> dict[str, int]:
        """Lets waiting pods trade their positions in the queue. Gives the new ones, by key."""
        return {}

    def could_help_any(self, change: Change) -> bool:
        """False saves asking `could_help` about every waiting pod."""
        return True

    def could_help(self, state: ClusterState, pod: Pod, change: Change) -> bool:
        """Whether a pod that this plugin rejected is worth trying again. `state` holds the change."""
        return True

    def group_key(self, pod: Pod) -> Hashable | None:
        """Equal for pods that this plugin schedules together. None leaves the pod alone."""
        return None

    def schedule_group(self, group: GroupCycle) -> Iterable[GroupDecision]:
        """Decides for the group's ready pods. Each decision is carried out before the next is asked for."""
        raise NotImplementedError

    def limits_preemption(self, state: ClusterState, preemptor: Pod) -> bool:
        """False saves asking `evicted_with` and `protects` about every candidate node."""
        return True

    def evicted_with(self, state: ClusterState, victims: Sequence[Pod]) -> Sequence[Pod]:
        """The other pods that preemption must evict if it evicts these, such as the rest of their gang."""
        return ()

    def protects(self, state: ClusterState, preemptor: Pod, victim: Pod) -> bool:
        """Whether preemption must spare this victim, whatever its priority."""
        return False

    def pre_filter(self, cycle: Cycle) -> Skip | Rejection | frozenset[str] | None:
        """Prepare, and optionally skip the filter, reject every node, or name the only nodes to try."""
        return None

    def filter(self, cycle: Cycle, nodes: NodeView) -> Column | None:
        """A code per node: 0 or False where the pod may go. None lets it go anywhere."""
        raise NotImplementedError

    def rejection(self, cycle: Cycle, code: int) -> Rejection:
        return self.rejections[code - 1]

    def details(self, cycle: Cycle, row: int, code: int) -> list[str]:
        """Why the filter rejected one node, with the numbers and names that a person needs."""
        return self.rejection(cycle, code).messages

    def post_filter(self, cycle: Cycle, verdicts: Verdicts) -> Nomination | Declined:
        """Called when no node is feasible. The first plugin that nominates one ends the stage."""
        raise NotImplementedError

    def pre_score(self, cycle: Cycle, nodes: NodeView) -> Skip | None:
        """Prepare to score the feasible nodes, or skip the score."""
        return None

    def score(self, cycle: Cycle, nodes: NodeView) -> Ints | int:
        """An integer per node, or one for all of them."""
        raise NotImplementedError

    def normalize_score(self, cycle: Cycle, scores: Ints) -> Ints:
        """Bring the feasible nodes' scores into 0..100, in a new array. Equal scores may come as one."""
        return scores

    def reserve(self, cycle: Cycle, reservation: Reservation, cluster: Cluster) -> None:
        """Claim what the pod needs on its node."""

    def unreserve(self, reservation: Reservation, cluster: Cluster) -> None:
        """Undo Reserve. May be called twice, or when Reserve did not run."""

    def permit(self, reservation: Reservation, cluster: Cluster) -> Wait | None:
        return None

    def pre_bind(self, reservation: Reservation, cluster: Cluster) -> Wait | None:
        """May be called again after a wait or a fault."""
        return None

    def bind(self, reservation: Reservation, cluster: Cluster) -> Skip | None:
        """The first plugin that does not skip has bound the pod."""
        return SKIP

    def post_bind(self, reservation: Reservation, cluster: Cluster) -> None:
        """Told of a binding; cannot undo it."""
