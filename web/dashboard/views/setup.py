"""Set-up: editing the scheduler config, priority classes, links and tokens."""

import re
from difflib import unified_diff
from itertools import islice

import yaml
from django.db.models import Q
from django.http import HttpResponse
from django.utils import timezone

from api import changes
from api.accounts import credentials
from api.accounts.models import Token
from api.permissions import Action, allows
from api.problems import ConflictError, invalid
from scheduler_core.framework.profile import Profile
from scheduler_core.manifests import read_document
from scheduler_core.manifests.source import RawDocument, SourceText
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.links import TopologyLink
from scheduler_core.objects.meta import KubeObject, Ref
from scheduler_core.objects.policy import SYSTEM_PRIORITIES, PriorityClass
from scheduler_core.store.models import rows_of
from tasks import clusters, schedulers
from web.dashboard.forms import actions, edits
from web.dashboard.views.base import ClusterPage, Context
from web.dashboard.views.editing import EditPage

_MAX_COMPARED_LINES = 2000


class SetupPage(ClusterPage):
    title = "Set-up"
    section = "setup"
    tabs = {
        "setup": "Import",
        "config": "Scheduler config",
        "version": "Kubernetes version",
        "priority-classes": "Priority classes",
        "links": "Links",
        "tokens": "Tokens",
    }


class ConfigPage(SetupPage, EditPage):
    template = "web/pages/setup_config.html"

    def context(self) -> Context:
        config = self.cluster.config
        scheduler, fault = schedulers.from_stored(config, self.cluster.seed, release=self.version.release)
        with scheduler:
            profiles = [(each, _score_weights(each)) for each in scheduler.profiles.values()]
        stored = self.cluster.config_text or (yaml.safe_dump(config, sort_keys=False) if config else "")
        text = self.request.POST.get("config", stored)
        return {
            "text": text,
            "overwritten": _changed_lines(stored, text) if self.is_stale else [],
            "warnings": [fault] if fault else scheduler.notes,
            "profiles": [] if fault else profiles,
        }

    def edit(self) -> HttpResponse:
        values, seen = self.posted(actions.ConfigForm), self.seen()
        if values["action"] == "reset":
            clusters.set_config(self.cluster, None, seen=seen)
            return self.done("The scheduler config is kube-scheduler's default again.")
        if not (text := values["config"].replace("\r\n", "\n")).strip():
            raise invalid("", "The config is empty. For kube-scheduler's own, press Use the default.")
        config = read_document(text.encode(), "the config")
        if not isinstance(config, dict):
            raise invalid("", "This is not a KubeSchedulerConfiguration, which has fields such as profiles.")
        try:
            clusters.set_config(self.cluster, config, text=text, seen=seen)
        except InputError as error:
            error.problems = tuple(_with_line(each, text) for each in error.problems)
            raise
        return self.done("The scheduler config is saved.")


def _score_weights(profile: Profile) -> list[tuple[str, int]]:
    return [(plugin.name, profile.weights[plugin.name]) for plugin in profile.score]


def _with_line(problem: Problem, text: str) -> Problem:
    """Finds the field in the text, so that the page can go to it."""
    if problem.line or not problem.field:
        return problem
    steps = re.findall(r"\[(\d+)\]|([^.\[]+)", problem.field)
    path = tuple(name or int(index) for index, name in steps)
    return problem._replace(line=SourceText("", text.encode()).line_of(RawDocument(b"", (0, 0)), path))


def _changed_lines(stored: str, typed: str) -> list[str]:
    """A diff without its header. There is none of texts that would take long to compare."""
    old, new = stored.splitlines(), typed.splitlines()
    if max(len(old), len(new)) > _MAX_COMPARED_LINES:
        return []
    return list(islice(unified_diff(old, new, lineterm=""), 2, None))


class ObjectsPage(SetupPage, EditPage):
    """A table of one kind, with a form that adds an object or changes the one named by `edit`."""

    kind: type[KubeObject]
    form: type[edits.ObjectForm]
    order: tuple[str, ...] = ("key",)
    built_in: tuple[str, ...] = ()
    """The names of those that cannot be deleted."""

    def matching(self, text: str) -> Q:
        return Q(key__icontains=text)

    def context(self) -> Context:
        rows, search = rows_of(self.cluster.pk, self.kind.kind_id), self.asked("q")
        edited = rows.filter(key=self.asked("edit")).first()
        initial = {"name": edited.name, **self.form.values_of(edited)} if edited else None
        form = self.sent or self.form(self.cluster, initial=initial)
        form.fields["name"].widget.attrs["readonly"] = bool(edited)
        return {
            "rows": self.paged(rows.filter(self.matching(search)).order_by(*self.order), size=25),
            "edited": edited,
            "form": form,
            "revision": self.form_revision if self.sent else self.cluster.revision,
            "search": search,
        }

    def edit(self) -> HttpResponse:
        action = self.request.POST.get("action")
        ref = Ref(self.kind.kind_id, self.posted(actions.NameForm)["name"])
        if action == "delete":
            applied = changes.delete(self.cluster, ref, self.seen(ref))
        else:
            with self.submitting(form := self.form(self.cluster, self.request.POST)):
                if action == "change":
                    applied = changes.patch(self.cluster, ref, form.manifest(), self.seen(ref))
                else:
                    applied = self._add(ref, form)
        verb = {"delete": "deleted", "change": "saved"}.get(action or "", "added")
        return self.done(f"{ref} is {verb}.", applied.warnings, self.request.path)

    def _add(self, ref: Ref, form: edits.ObjectForm) -> clusters.Applied:
        """Adding needs no revision, as it overwrites nothing."""
        manifest = {"metadata": {"name": ref.key}} | form.manifest()
        try:
            return changes.create(self.cluster, ref.kind, manifest)[1]
        except ConflictError:
            message = f"A {form.noun} with this name exists. Choose another, or press Edit in its row."
            raise invalid("metadata.name", message) from None


class PriorityClassesPage(ObjectsPage):
    template = "web/pages/setup_classes.html"
    kind = PriorityClass
    form = edits.PriorityClassForm
    order = ("-value", "key")
    built_in = tuple(SYSTEM_PRIORITIES)


class LinksPage(ObjectsPage):
    template = "web/pages/setup_links.html"
    script = "web/suggestions.js"
    kind = TopologyLink
    form = edits.LinkForm

    def matching(self, text: str) -> Q:
        return Q(key__icontains=text) | Q(source__icontains=text) | Q(target__icontains=text)


class TokensPage(SetupPage, EditPage):
    """API tokens belong to the service, so every cluster's set-up shows the same."""

    template = "web/pages/setup_tokens.html"
    script = "web/pages/tokens.js"
    needs = Action.ADMINISTER

    def context(self) -> Context:
        if not allows(self.request.user, self.needs):
            return {}
        return {
            "is_admin": True,
            "tokens": self.paged(credentials.usable_tokens().select_related("user").order_by("-id")),
            "form": self.sent or edits.TokenForm(self.cluster, initial={"user": self.request.user}),
        }

    def edit(self) -> HttpResponse:
        if "revoke" in self.request.POST:
            credentials.revoke(Token.objects.filter(pk=self.posted(actions.RevokeForm)["revoke"]))
            return self.done("The token is revoked, and the sessions that it started have ended.")
        with self.submitting(form := edits.TokenForm(self.cluster, self.request.POST)) as values:
            name, lifetime = values["name"], edits.LIFETIMES[values["days"]]
            expires_at = timezone.now() + lifetime if lifetime else None
            try:
                _, secret = credentials.issue_token(values["user"], name, expires_at, form.request_key())
            except credentials.AlreadyIssuedError:
                advice = "Its secret is shown only once. If you missed it, revoke the token and make another."
                return self.done(f"The token {name} was made already. {advice}")
        self.sent = None
        # Shown in this reply and not after a redirect, which would put the secret in the session's row.
        return self.show(secret=secret)
