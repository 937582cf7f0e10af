"""The page on which staff confirm an admin action."""

from collections.abc import Callable

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

ROWS_SHOWN = 50


def confirm(
    request: HttpRequest,
    rows: QuerySet,
    title: str,
    explanation: str,
    apply: Callable[..., str],
    asks: type[forms.Form] = forms.Form,
) -> HttpResponse | None:
    """The page or, once its form is sent and `apply` has taken the answers, nothing: the admin goes on from there."""
    form = asks(request.POST if "confirmed" in request.POST else None)
    if form.is_valid():
        try:
            messages.success(request, apply(**form.cleaned_data))
            return None
        except ValidationError as error:
            form.add_error(None, error)
    names = ("action", "select_across", "_selected_action")
    context = {
        **admin.site.each_context(request),
        "title": title,
        "explanation": explanation.splitlines(),
        "form": form,
        "shown": rows[:ROWS_SHOWN],
        "more": max(0, rows.count() - ROWS_SHOWN),
        "selection": [(name, value) for name in names for value in request.POST.getlist(name)],
    }
    return render(request, "admin/ingest/confirm.html", context)
