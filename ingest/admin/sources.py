"""Admin pages for servers, and for the sources of their logs."""

from itertools import islice
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone

from ingest.collect import sources
from ingest.files.content import Content
from ingest.files.log_paths import Found
from ingest.frames.text import printable
from ingest.ledger import runs
from ingest.load import log_file
from ingest.models import Server, ServicePeriod, Source

FILES_SHOWN, FILES_TRIED = 50, 3
LARGEST_TRIED = 20 << 20


class PeriodInline(admin.TabularInline):
    model, extra = ServicePeriod, 0


@admin.register(Server)
class ServerAdmin(admin.ModelAdmin):
    list_display = ["name", "labels"]
    search_fields = ["name"]
    inlines = [PeriodInline]

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        super().save_related(request, form, formsets, change)
        Server.objects.filter(pk=form.instance.pk).update(checked=None)


class AlwaysEmpty(forms.Textarea):
    def format_value(self, value: Any) -> str:
        return ""


class SourceForm(forms.ModelForm):
    """The secret is written and never shown. It goes along to no other host than the one it was entered for."""

    secret = forms.CharField(
        label="Password, private key or secret key",
        required=False,
        strip=False,
        help_text="It is never shown again. Leave this empty to keep it.",
        widget=AlwaysEmpty({"rows": 2, "autocomplete": "off"}),
    )

    def clean(self) -> dict[str, Any]:
        data, stored = self.cleaned_data, self.instance
        if self.errors:
            return data
        is_remote = data["location"].startswith(("sftp:", "s3:"))
        keeps_secret = is_remote and stored.encrypted_secret and not data["secret"]
        same_host = data["location"].split("/")[:3] == stored.location.split("/")[:3]
        if keeps_secret and not (same_host and data["endpoint"] == stored.endpoint):
            raise forms.ValidationError({"secret": "The host has changed, so enter this again."})
        try:
            sources.check(Source(**data))
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None
        if not keeps_secret:
            stored.secret = data["secret"]
        return data


@admin.register(Source)
class SourceAdmin(admin.ModelAdmin):
    form = SourceForm
    list_display = ["name", "location", "pattern", "enabled", "collected", "due", "error"]
    readonly_fields = ("collected", "due", "failures", "error")
    fieldsets = [
        (None, {"fields": ["name", "enabled", "location", "pattern", "is_regex", "minutes"]}),
        ("Reading", {"fields": ["server", "vhost", "format", "zone"]}),
        ("Login", {"fields": ["user", "secret", "host_key", "endpoint", "region"]}),
        ("State", {"fields": readonly_fields}),
    ]
    actions = ["preview", "collect"]

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        """The login is not for those who may only look."""
        may_write = obj is None or self.has_change_permission(request, obj)
        return [each for each in self.fieldsets if may_write or each[0] != "Login"]

    def save_model(self, request: HttpRequest, obj: Source, form: Any, change: bool) -> None:
        obj.due = timezone.now()
        super().save_model(request, obj, form, change)

    @admin.action(description="Test selected sources, and preview their files", permissions=["change"])
    def preview(self, request: HttpRequest, chosen: QuerySet[Source]) -> HttpResponse:
        context = {**self.admin_site.each_context(request), "title": "Sources", "previews": list(map(_preview, chosen))}
        return render(request, "admin/ingest/preview.html", context)

    @admin.action(description="Collect from selected sources now", permissions=["change"])
    def collect(self, request: HttpRequest, chosen: QuerySet[Source]) -> None:
        chosen.update(due=timezone.now())
        messages.success(request, "A worker collects from those that are enabled in a moment.")


def _preview(source: Source) -> dict[str, Any]:
    try:
        with sources.files_of(source) as files:
            small = (found for found in files if not found.facts or found.facts.size < LARGEST_TRIED)
            tried = {found.path: _format_of(found, source) for found in islice(small, FILES_TRIED)}
    except OSError as error:
        return {"source": source, "error": printable(runs.describe_error(error))}
    rows = [
        [
            *map(printable, [found.path, found.server or source.server, found.vhost or source.vhost]),
            tried.get(found.path, ""),
        ]
        for found in files[:FILES_SHOWN]
    ]
    return {"source": source, "count": len(files), "rows": rows}


def _format_of(found: Found, source: Source) -> str:
    try:
        with log_file.opened(found) as file:
            block = Content(file).beginning()
            return (
                str(log_file.layout_of(found, block, source.format.strip(), source.zone)) if block.strip() else "empty"
            )
    except log_file.Unloadable as error:
        return str(error)
