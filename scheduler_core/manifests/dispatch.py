"""Maps an apiVersion and kind to its class, and says what is lost by skipping a kind that has none."""

import re
from difflib import SequenceMatcher
from functools import lru_cache
from unicodedata import normalize

from scheduler_core.manifests import device_versions
from scheduler_core.manifests.declarations import built_in
from scheduler_core.manifests.source import printable
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.meta import KubeObject, api_group, kind_id_of
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.releases import NEWEST, OLDEST
from scheduler_core.objects.workloads import Workload

_UNRELATED = re.compile(
    r"""
    (Binding|ComponentStatus|ConfigMap|ControllerRevision|Endpoints|Event|Eviction|Ingress|Scale
      |ServiceAccount|(Pod|Service)Monitor|(Cluster)?(Serving|Training)Runtime
      |\w*(Template|Policy|Class|ImageCatalog|Rule|Route|Topic|User|Definition|Secret|Dashboard))(\..*)?
    | .*[./](k8s\.io|cert-manager\.io|external-secrets\.io|gatekeeper\.sh|kyverno\.io|traefik\.io|cilium\.io
      |jetstream\.nats\.io|linkerd\.io
      |(networking|security|telemetry)\.istio\.io|(image|notification|source)\.toolkit\.fluxcd\.io)
    | (AlertmanagerConfig|Probe|ScrapeConfig)\.monitoring\.coreos\.com | (Pipeline|Task)\.tekton\.dev
    | (AppProject|WorkflowTaskSet)\.argoproj\.io | Composition\.apiextensions\.crossplane\.io
    | Instrumentation\.opentelemetry\.io | ImageStream\w*\.image\.openshift\.io
    """,
    re.VERBOSE,
)
"""The kinds, as Kind.group, that make no pod even if they describe one."""
_INSTALLERS = re.compile(
    r"""
    (HelmRelease\.helm|Kustomization\.kustomize)\.toolkit\.fluxcd\.io | Application(Set)?\.argoproj\.io
    | HelmChart\.helm\.cattle\.io | Release\.helm\.crossplane\.io | Subscription\.operators\.coreos\.com
    | (App\.kappctrl\.k14s\.io|PackageInstall\.packaging\.carvel\.dev|IstioOperator\.install\.istio\.io)
    | Template\.(template\.openshift\.io)?
    """,
    re.VERBOSE,
)
_POD_MAKERS = re.compile(
    r"""
    (Service|Configuration|Revision)\.serving\.knative\.dev | (Task|Pipeline)Run\.tekton\.dev
    | (\w+Job|Notebook)\.(trainer\.)?kubeflow\.org | Ray\w+\.ray\.io | JobSet\.jobset\.x-k8s\.io
    | (ArgoCD|CronWorkflow|EventBus|EventSource|Sensor|Experiment)\.argoproj\.io | ScaledJob\.keda\.sh
    | \w*SparkApplication\.sparkoperator\.k8s\.io | FlinkDeployment\.flink\.apache\.org
    | \w*InferenceService\.serving\.kserve\.io | Build(Config)?\.build\.openshift\.io
    | (Elasticsearch|Kibana|Logstash|Beat|Agent|ApmServer)\.\w+\.k8s\.elastic\.co
    | Kafka(Connect|Bridge|MirrorMaker2)\.kafka\.strimzi\.io | Pooler\.postgresql\.cnpg\.io
    | RabbitmqCluster\.rabbitmq\.com | PrometheusAgent\.monitoring\.coreos\.com | ClusterPolicy\.nvidia\.com
    | OpenTelemetryCollector\.opentelemetry\.io | Grafana\.grafana\.integreatly\.org | Ceph\w+\.ceph\.rook\.io
    | VM(Agent|Alert|Alertmanager|Cluster|Single)\.operator\.victoriametrics\.com | Jaeger\.jaegertracing\.io
    | postgresql\.acid\.zalan\.do | VirtualMachine(Pool|InstanceReplicaSet)\.(pool\.)?kubevirt\.io
    """,
    re.VERBOSE,
)
_POD_FIELDS = re.compile(
    rb'"(?:(?:containers|tolerations)"\s*:\s*\[|(?:podTemplate|podSpec|affinity|requests)"\s*:\s*\{'
    rb'|(?:replicas|replicaCount|instances)"\s*:\s*[1-9]|image"\s*:\s*")'
)
_SIZE_FIELDS = re.compile(
    rb"""
    "(?: size | clusterSize | members | servers | nodes | workers | shards | parallelism | minReplicas
       | (?:replica|shard|node|worker|instance|member|server|broker)s?Count
       | (?:num|numberOf)(?:Instances|Workers|Nodes|Members) )"\s*:\s*[1-9]
    | "(?:storageClassName|volumeClaimTemplates?)"\s*:\s*["{[]
    """,
    re.VERBOSE,
)
"""How operators say how many pods to run, or which volumes to give them."""
_RUNNING_THING = re.compile(r"\w*(Cluster|Stack|Installation|Deployment|StatefulSet|DaemonSet|Job|Run)")
_HOSTED = re.compile(
    r"(.*\.)?(cloud\.google\.com|gke\.io|k8s\.aws|azure\.com|upbound\.io|crossplane\.io|openshift\.io)"
)
"""The API groups of clouds and platforms, whose clusters and sizes are seldom those of pods."""
_GAPS = {
    "scheduling.k8s.io": "groups of gangs are not modelled",
    "scheduling.x-k8s.io": "elastic quotas are not modelled",
    "scheduling.run.ai": "KAI's gangs and queues are not modelled",
    "kueue.x-k8s.io": "quota is worked out from the queues and the pods alone",
    "karpenter.sh": "Karpenter may add or remove nodes, which is not modelled",
    "VerticalPodAutoscaler": "only the requests that it has set on running pods are used",
}
_MUTATORS = ("MutatingWebhookConfiguration", "MutatingAdmissionPolicy")
_REMOVED_VERSIONS = {
    "apps/v1beta1",
    "apps/v1beta2",
    "autoscaling/v2beta1",
    "autoscaling/v2beta2",
    "batch/v1beta1",
    "batch/v2alpha1",
    "extensions/v1beta1",
    "policy/v1beta1",
}

_BY_GROUP = {(api_group(kind.api_version), kind.kind): kind for kind in KINDS.values()}


@lru_cache(maxsize=1024)
def model_for(api_version: str, kind: str) -> type[KubeObject] | None:
    """The class for a kind. A group with no dot is built in, so there the kind alone decides.

    A workload also needs the apiVersion that Kubernetes serves it at.
    """
    group = api_group(api_version)
    if api_version in _REMOVED_VERSIONS or _is_other_device_version(api_version):
        return None
    if "." in group:
        return _BY_GROUP.get((group, kind))
    model = KINDS.get(kind)
    if model and issubclass(model, Workload | Pod):
        return model if api_version in ("", model.api_version) else None
    return model


def _is_other_device_version(api_version: str) -> bool:
    return api_group(api_version) == device_versions.GROUP and api_version not in device_versions.API_VERSIONS


def former_model_for(api_version: str, kind: str) -> type[KubeObject] | None:
    """The class for a kind at an apiVersion that Kubernetes has removed."""
    return KINDS.get(kind) if api_version in _REMOVED_VERSIONS else None


@lru_cache(maxsize=1024)
def correction(api_version: str, kind: str) -> str | None:
    """The kind or the apiVersion that was meant, if this one looks like a slip for one that is read."""
    group, spelt = api_group(api_version), normalize("NFKC", kind)
    known = [(each.api_version, each.kind) for each in KINDS.values()]
    if "." in kind_id_of(api_version, kind):
        known += ((each.spec.api_version, each.spec.kind) for each in built_in().values())
    for own_version, own_kind in known:
        own_group = api_group(own_version)
        same_group = group == own_group or "." not in group + own_group
        if kind != own_kind and same_group and _is_slip(spelt, own_kind):
            return own_kind
        near = _is_slip(group, own_group, 0.9) or group == f"{own_group or 'core'}.k8s.io"
        if kind == own_kind and (same_group or near):
            return f"apiVersion {own_version}"
    return None if is_unrelated(api_version, kind) else _written_out(group, spelt)


def _written_out(group: str, short: str) -> str | None:
    """The built-in kind that a short name such as HPA, STS or Deploy stands for."""
    kinds = [each for each in KINDS.values() if each.kind_id == each.kind and 1 < len(short) < len(each.kind)]
    own = [each.kind for each in kinds if api_group(each.api_version) == group]
    near = own if "." in group else [*own, *(each.kind for each in kinds)]
    by_initials = (kind for kind in near if "".join(filter(str.isupper, kind)) == short.upper())
    letters = re.compile(".*".join(map(re.escape, short[:30])), re.IGNORECASE)
    by_letters = (kind for kind in own if "." not in group and letters.search(kind))
    return next(by_initials, None) or min(by_letters, key=len, default=None)


def _is_slip(word: str, meant: str, cutoff: float = 0.8) -> bool:
    word, meant = word[:100].lower(), meant.lower()
    if abs(len(word) - len(meant)) > 2:
        return False
    return sorted(word) == sorted(meant) or SequenceMatcher(None, word, meant).ratio() >= cutoff


def is_unrelated(api_version: str, kind: str) -> bool:
    """Whether the kind is known to make no pod."""
    name = f"{kind}.{api_group(api_version)}"[:320]
    return bool(_UNRELATED.fullmatch(name) and not _POD_MAKERS.fullmatch(name))


def is_installer(api_version: str, kind: str) -> bool:
    """Whether the kind stands for manifests that are kept elsewhere, as a HelmRelease does."""
    return bool(_INSTALLERS.fullmatch(f"{kind}.{api_group(api_version)}"[:320]))


def makes_pods(api_version: str, kind: str, json: bytes) -> bool:
    """Whether the object is of a kind that is known to make pods, or has the fields or the name of one."""
    group = api_group(api_version)[:253]
    if _POD_MAKERS.fullmatch(f"{kind}.{group}"[:320]):
        return True
    if is_unrelated(api_version, kind):
        return False
    if _POD_FIELDS.search(json):
        return True
    if "." not in group or _HOSTED.fullmatch(group):
        return False
    # An operator's main kind is often named after its product, as Keycloak.k8s.keycloak.org is.
    is_product = kind.lower() in group.split(".")
    return is_product or bool(_RUNNING_THING.fullmatch(kind[:63]) or _SIZE_FIELDS.search(json))


def skip_warning(api_version: str, kind: str, json: bytes, stored: bool) -> str | None:
    """Why skipping this object, which makes no pod, may change an answer."""
    gap = _GAPS.get(api_group(api_version)) or _GAPS.get(kind)
    if _is_other_device_version(api_version):
        gap = f"{printable(api_version)} is not read, as Kubernetes 1.{OLDEST} to 1.{NEWEST} do not serve it"
    # What a cluster's present webhooks do shows in its running pods.
    if kind in _MUTATORS and not stored and b'"pods"' in json:
        gap = "it may change new pods, which is not modelled"
    return gap and f"{printable(kind_id_of(api_version, kind))} skipped: {gap}"
