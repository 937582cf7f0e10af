"""Read-only admin pages that show what was loaded."""

from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.html import format_html

from customers import audit
from ingest import ledger, routing
from ingest.admin.confirming import confirm
from ingest.models import Log, RejectedLine, Route, SeenFile, Tombstone


class ReadOnlyAdmin(admin.ModelAdmin):
    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


@admin.register(Log)
class LogAdmin(ReadOnlyAdmin):
    list_display = ("id", "path", "hits", "rejects", "forgotten", "server", "vhost", "last_time")
    list_display_links = ["path"]
    fields = (*list_display, "first_time", "repeated", "format", "given_format", "given_zone", "size", "updated")
    list_filter = ["kind", "server", "format", "forgotten"]
    actions = ["forget"]
    list_select_related = ["server"]
    search_fields = ["path", "vhost"]
    ordering = ["-updated"]

    def has_forget_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("ingest.delete_log")

    @admin.action(description="Forget selected logs", permissions=["forget"])
    def forget(self, request: HttpRequest, logs: QuerySet[Log]) -> HttpResponse | None:
        def apply() -> str:
            ledger.forget(list(logs))
            return "Forgotten. Their days are being rebuilt."

        text = "These logs leave every report, and stay out until they are loaded with “daybook ingest --again”."
        return confirm(request, logs, "Forget logs", text, apply)

    @admin.display(description="rejected", ordering="rejected")
    def rejects(self, log: Log) -> str:
        address = reverse("admin:ingest_rejectedline_changelist", query={"log__id__exact": log.pk})
        return format_html('<a href="{}">{}</a>', address, log.rejected) if log.rejected else "0"


@admin.register(RejectedLine)
class RejectedLineAdmin(ReadOnlyAdmin):
    list_display = ["path", "line", "reason", "beginning"]
    search_fields = ["path", "text"]
    ordering = ["-log_id", "line"]

    @admin.display(description="text")
    def beginning(self, line: RejectedLine) -> str:
        return line.text[:200]


@admin.register(SeenFile)
class SeenFileAdmin(ReadOnlyAdmin):
    list_display = fields = ("path", "state", "message", "format", "lines", "seen")
    list_filter = ["state"]
    search_fields = ["path"]
    ordering = ["-seen"]


@admin.register(Tombstone)
class TombstoneAdmin(ReadOnlyAdmin):
    list_display = fields = ("name", "erased", "scrubbed", "until", "raw_expiry")
    search_fields = ["name"]
    ordering = ["-pk"]


@admin.register(Route)
class RouteAdmin(ReadOnlyAdmin):
    list_display = fields = ("name", "vhost", "since")
    list_filter = [("since", admin.EmptyFieldListFilter)]
    search_fields = ["name", "vhost__name"]
    ordering = ["name"]
    actions = ["transfer"]

    def has_transfer_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("customers.change_vhost")

    @admin.action(description="Transfer the withheld hits to their vhosts", permissions=["transfer"])
    def transfer(self, request: HttpRequest, routes: QuerySet[Route]) -> None:
        routing.transfer(list(routes.values_list("pk", flat=True)))
        audit.record(request, audit.ACCESS, f"Transferred the withheld hits of {', '.join(map(str, routes))}")
        messages.success(request, "Transferred. The days are being rebuilt.")
