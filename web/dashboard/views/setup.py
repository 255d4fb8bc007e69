"""Set-up: editing the scheduler config, priority classes, links and tokens."""

from typing import Any

import yaml
from django.db.models import Q
from django.http import HttpResponse
from django.utils import timezone

from api import changes
from api.accounts import credentials
from api.accounts.models import Token, User
from api.permissions import Action, allows
from api.problems import invalid
from scheduler_core.framework.profile import Profile
from scheduler_core.manifests import read_document
from scheduler_core.objects.links import TopologyLink
from scheduler_core.objects.meta import KubeObject, Ref
from scheduler_core.objects.policy import PriorityClass
from scheduler_core.store.models import rows_of
from tasks import clusters, schedulers
from web.dashboard.forms import actions
from web.dashboard.views.base import ClusterPage, Context


class SetupPage(ClusterPage):
    title = "Set-up"
    section = "setup"
    tabs = {
        "setup": "Import",
        "config": "Scheduler config",
        "priority-classes": "Priority classes",
        "links": "Links",
        "tokens": "Tokens",
    }


class ConfigPage(SetupPage):
    template = "web/pages/setup_config.html"

    def context(self) -> Context:
        config = self.cluster.config
        scheduler, fault = schedulers.from_stored(config, self.cluster.seed)
        with scheduler:
            profiles = [(each, _score_weights(each)) for each in scheduler.profiles.values()]
        stored = yaml.safe_dump(config, sort_keys=False) if config else ""
        return {
            "text": self.request.POST.get("config", stored),
            "warnings": [fault] if fault else scheduler.notes,
            "profiles": [] if fault else profiles,
        }

    def act(self) -> HttpResponse:
        values = self.posted(actions.ConfigForm)
        if values["action"] == "reset":
            clusters.set_config(self.cluster, None)
            return self.done("The scheduler config is kube-scheduler's default again.")
        config = read_document(values["config"].encode(), "the config")
        if not isinstance(config, dict):
            raise invalid("", "expected a KubeSchedulerConfiguration object")
        clusters.set_config(self.cluster, config)
        return self.done("The scheduler config is saved.")


def _score_weights(profile: Profile) -> list[tuple[str, int]]:
    return [(plugin.name, profile.weights[plugin.name]) for plugin in profile.score]


class ObjectsPage(SetupPage):
    """A table of one kind, with a form that adds an object or changes the one named by `edit`."""

    kind: type[KubeObject]
    order: tuple[str, ...] = ("key",)

    def fields(self) -> dict[str, Any]:
        """The form's values, as the part of a manifest beside its metadata."""
        raise NotImplementedError

    def matching(self, text: str) -> Q:
        return Q(key__icontains=text)

    def context(self) -> Context:
        rows, search = rows_of(self.cluster.pk, self.kind.kind_id), self.asked("q")
        return {
            "rows": self.paged(rows.filter(self.matching(search)).order_by(*self.order), size=25),
            "edited": rows.filter(key=self.asked("edit")).first(),
            "search": search,
        }

    def act(self) -> HttpResponse:
        values = self.posted(actions.ObjectForm)
        action, ref = values["action"], Ref(self.kind.kind_id, values["name"])
        if action == "delete":
            applied = changes.delete(self.cluster, ref)
        elif action == "change":
            applied = changes.patch(self.cluster, ref, self.fields())
        else:
            manifest = {"metadata": {"name": ref.key}} | self.fields()
            _, applied = changes.create(self.cluster, ref.kind, manifest)
        verb = {"delete": "deleted", "change": "saved"}.get(action, "added")
        return self.done(f"{ref} is {verb}.", applied.warnings, self.request.path)


class PriorityClassesPage(ObjectsPage):
    template = "web/pages/setup_classes.html"
    kind = PriorityClass
    order = ("-value", "key")

    def fields(self) -> dict[str, Any]:
        values = self.posted(actions.PriorityClassForm)
        return {
            "value": values["value"],
            "preemptionPolicy": values["policy"],
            "globalDefault": values["default"],
        }


class LinksPage(ObjectsPage):
    template = "web/pages/setup_links.html"
    kind = TopologyLink

    def matching(self, text: str) -> Q:
        return Q(key__icontains=text) | Q(source__icontains=text) | Q(target__icontains=text)

    def fields(self) -> dict[str, Any]:
        values = self.posted(actions.LinkForm)
        ends = [values["source"], values["target"]]
        return {"spec": {"ends": ends, "latency": values["latency"], "bandwidth": values["bandwidth"]}}


class TokensPage(SetupPage):
    """API tokens belong to the service, so every cluster's set-up shows the same."""

    template = "web/pages/setup_tokens.html"
    needs = Action.ADMINISTER

    def context(self) -> Context:
        if not allows(self.request.user, self.needs):
            return {}
        return {
            "is_admin": True,
            "tokens": self.paged(credentials.usable_tokens().select_related("user").order_by("-id")),
            "users": User.objects.filter(is_active=True).order_by("username"),
            "lifetimes": actions.LIFETIMES,
        }

    def act(self) -> HttpResponse:
        if "revoke" in self.request.POST:
            credentials.revoke(Token.objects.filter(pk=self.posted(actions.RevokeForm)["revoke"]))
            return self.done("The token is revoked, and the sessions that it started have ended.")
        values = self.posted(actions.TokenForm)
        lifetime = actions.LIFETIMES[values["days"]]
        expires_at = timezone.now() + lifetime if lifetime else None
        _, secret = credentials.issue_token(values["user"], values["name"], expires_at)
        # Shown in this reply and not after a redirect, which would put the secret in the session's row.
        return self.show(secret=secret, form={})
