"""A cluster's version of Kubernetes, and its setting."""

from collections.abc import Iterable
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from api.rest import etags
from api.rest.base import ClusterResource, DocumentRequest, Strict, texts
from scheduler_core.objects.cluster_version import SETTING_REF, SOURCES, parse_version
from scheduler_core.store.versions import stored_version
from tasks import clusters


class VersionField(serializers.CharField):
    """A version in any form that Kubernetes writes, which becomes 1.33. It is empty if there is none."""

    def __init__(self, **options: Any) -> None:
        super().__init__(required=False, allow_blank=True, allow_null=True, **options)

    def run_validation(self, data: Any = serializers.empty) -> Any:
        return super().run_validation(data) or ""

    def to_internal_value(self, data: Any) -> str:
        try:
            return parse_version(data)
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None


def _gates(help_text: str, **options: Any) -> serializers.DictField:
    return serializers.DictField(child=serializers.BooleanField(), help_text=help_text, **options)


class VersionSettingSerializer(Strict):
    kubernetes_version = VersionField(help_text="Such as 1.36. Without one, the cluster's objects tell.")
    feature_gates = _gates("Those that differ from the version's defaults.", default=dict)


class VersionSerializer(serializers.Serializer[Any]):
    revision = serializers.IntegerField()
    kubernetes_version = serializers.CharField(help_text="The version whose rules are followed.")
    reported = serializers.CharField(help_text="The version as its source gives it.")
    source = serializers.ChoiceField([each for each in SOURCES if each != "request"])  # type: ignore[assignment]
    feature_gates = _gates("Those that are set, and those that the cluster's objects show to be on.")
    setting = VersionSettingSerializer()
    warnings = texts()


class VersionView(ClusterResource):
    serializer_class = VersionSerializer
    conditional = ("update", "destroy")

    def retrieve(self, request: Request, cluster: str) -> Response:
        """The version of Kubernetes that the cluster follows, and where that comes from."""
        return self._reply()

    @extend_schema(request=VersionSettingSerializer)
    def update(self, request: DocumentRequest, cluster: str) -> Response:
        """Set the version and the feature gates. A real cluster takes this too."""
        given = self.checked(VersionSettingSerializer, request.data)
        return self._reply(self._set(given.get("kubernetes_version", ""), given["feature_gates"]).warnings)

    def destroy(self, request: Request, cluster: str) -> Response:
        """Go by the API server's version or the kubelets' again."""
        self._set("", {})
        return Response(status=204)

    def _set(self, version: str, gates: dict[str, bool]) -> clusters.Applied:
        seen = etags.seen(self.request, self.cluster, [SETTING_REF])
        return clusters.set_version(self.cluster, version, gates, seen)

    def _reply(self, warnings: Iterable[str] = ()) -> Response:
        cluster = self.cluster
        version = stored_version(cluster)
        setting = version.setting
        return Response(
            {
                "revision": cluster.revision,
                "kubernetes_version": str(version.release),
                "reported": version.reported,
                "source": version.source,
                "feature_gates": dict(version.release.overrides),
                "setting": {"kubernetes_version": setting.version, "feature_gates": setting.feature_gates},
                "warnings": [*version.warnings(), *warnings],
            },
            headers=etags.header(cluster, cluster.revision),
        )
