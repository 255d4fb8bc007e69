"""Signing in with a password, a token or a one-time link, and signing out."""

from django import forms
from django.contrib import auth
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from api.accounts import credentials
from api.accounts.identity import start_session
from api.accounts.models import User

_REFUSED = "That username and password, or that token, was not accepted."


class SignInForm(forms.Form):
    username = forms.CharField(required=False, max_length=150)
    password = forms.CharField(required=False, max_length=1024, strip=False)
    token = forms.CharField(required=False, max_length=1024)


@login_not_required
@require_http_methods(["GET", "HEAD", "POST"])
def sign_in(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return _page(request)
    form = SignInForm(request.POST)
    if not form.is_valid():
        return _page(request, _REFUSED, 400)
    username, password, secret = (form.cleaned_data[name] for name in ("username", "password", "token"))
    attempt = credentials.begin_attempt(request.META.get("REMOTE_ADDR", ""), username)
    if attempt is None:
        response = _page(request, "Too many failed sign-ins. Try again in five minutes.", 429)
        response["Retry-After"] = credentials.ATTEMPT_WINDOW.seconds
        return response
    token = credentials.find_token(secret) if secret else None
    user = token.user if token else auth.authenticate(request, username=username, password=password)
    if not isinstance(user, User):
        return _page(request, _REFUSED, 400)
    start_session(request, user, token)
    attempt.delete()
    target = request.GET.get("next", "")
    is_ours = (
        target.startswith("/") and target.isprintable() and url_has_allowed_host_and_scheme(target, None)
    )
    return HttpResponseRedirect(target if is_ours else "/")


@login_not_required
@require_GET
def follow_link(request: HttpRequest, code: str) -> HttpResponse:
    if user := credentials.redeem_link(code):
        start_session(request, user)
    elif not request.user.is_authenticated:
        return _page(
            request, "That link is used up or too old. `stowage account link` prints a new one.", 400
        )
    return redirect("home")


@require_POST
def sign_out(request: HttpRequest) -> HttpResponse:
    auth.logout(request)
    return redirect("sign-in")


def _page(request: HttpRequest, message: str = "", status: int = 200) -> HttpResponse:
    context = {
        "message": message,
        "action": reverse("sign-in", query=request.GET),
        "username": request.POST.get("username", ""),
    }
    return render(request, "web/sign_in.html", context, status=status)
