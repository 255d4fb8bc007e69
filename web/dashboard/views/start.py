"""The home page, which goes to the first cluster, and the form that makes a cluster."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_safe

from api.permissions import Action, allows, require
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.store.models import Cluster
from tasks import clusters
from web.dashboard.forms.actions import NewClusterForm
from web.dashboard.forms.fields import cleaned


@require_safe
def home(request: HttpRequest) -> HttpResponse:
    if cluster := Cluster.objects.first():
        return redirect("page:overview", cluster.name)
    return redirect("new-cluster")


@require_http_methods(["GET", "HEAD", "POST"])
def new_cluster(request: HttpRequest) -> HttpResponse:
    problems: tuple[Problem, ...] = ()
    if request.method == "POST":
        require(request.user, Action.CHANGE)
        try:
            values = cleaned(NewClusterForm(request.POST))
            name, source = values["name"], values["source"]
            cluster = clusters.fork(source, name) if source else clusters.create(name)
            return redirect("page:overview", cluster.name)
        except InputError as error:
            problems = error.problems
    context = {
        "names": Cluster.objects.values_list("name", flat=True),
        "can_change": allows(request.user, Action.CHANGE),
        "form": request.POST,
        "problems": problems,
    }
    return render(request, "web/new_cluster.html", context)
