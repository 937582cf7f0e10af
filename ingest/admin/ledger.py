"""Read-only admin pages that show what was loaded."""

from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.html import format_html

from customers import audit
from ingest.admin.confirming import confirm
from ingest.ledger import log_records, name_routes, second_sites
from ingest.ledger.log_renames import CannotMove
from ingest.models import Log, RejectedLine, Route, SeenFile, Tombstone


class ReadOnlyAdmin(admin.ModelAdmin):
    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


class SecondSiteFilter(admin.SimpleListFilter):
    title, parameter_name = "loaded for a second site", "second_site"

    def lookups(self, request: HttpRequest, model_admin: admin.ModelAdmin) -> list[tuple[str, str]]:
        return [("open", "Yes, and yet to be decided")]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Log]) -> QuerySet[Log]:
        if not self.value():
            return queryset
        later = second_sites.find_open()
        return queryset.filter(Q(pk__in=[log.pk for log in later]) | Q(copies__in=later)).distinct()


@admin.register(Log)
class LogAdmin(ReadOnlyAdmin):
    list_display = ("id", "path", "hits", "rejects", "forgotten", "server", "vhost", "last_time")
    list_display_links = ["path"]
    fields = (*list_display, "first_time", "repeated", "format", "given_format", "given_zone", "size", "updated")
    list_filter = ["kind", "server", "format", "forgotten", SecondSiteFilter]
    actions = ["forget", "move_here", "keep_both"]
    list_select_related = ["server"]
    search_fields = ["path", "vhost"]
    ordering = ["-updated"]

    def has_forget_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("ingest.delete_log")

    @admin.action(description="Forget selected logs", permissions=["forget"])
    def forget(self, request: HttpRequest, logs: QuerySet[Log]) -> HttpResponse | None:
        def apply() -> str:
            log_records.forget(list(logs))
            return "Forgotten. Their days are being rebuilt."

        text = "These logs leave every report, and stay out until they are loaded with “daybook ingest --again”."
        return confirm(request, logs, "Forget logs", text, apply)

    @admin.action(description="Move the lines of selected logs to their site alone", permissions=["forget"])
    def move_here(self, request: HttpRequest, logs: QuerySet[Log]) -> HttpResponse | None:
        def apply() -> str:
            chosen = list(logs)
            if len({log.copy_of_id or log.pk for log in chosen}) < len(chosen):
                raise ValidationError("Two of these have the same lines. Tick only the log of the right site.")
            moved = 0
            for log in chosen:
                try:
                    losing = second_sites.move_here(log, name_routes.Router())
                except CannotMove as error:
                    raise ValidationError(f"{log.path}: {error}.") from None
                if losing:
                    audit.record(request, audit.ACCESS, f"Moved the lines of log {log.pk} away from {losing}")
                    moved += 1
            return f"Logs whose lines are moved: {moved:,}. Their days are being rebuilt."

        text = "Their lines count for these logs' sites, and no longer for the other sites that they were loaded for."
        return confirm(request, logs, "Move lines", text, apply)

    @admin.action(description="Keep the lines of selected logs for both sites", permissions=["forget"])
    def keep_both(self, request: HttpRequest, logs: QuerySet[Log]) -> None:
        second_sites.keep_both(Log.objects.filter(pk__in=list(logs.values_list("pk", flat=True))))
        messages.success(request, "Their lines go on counting for both sites.")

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
    list_display = fields = ("name", "erased", "scrubbed", "since", "until", "raw_expiry")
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
        name_routes.transfer(list(routes.values_list("pk", flat=True)))
        audit.record(request, audit.ACCESS, f"Transferred the withheld hits of {', '.join(map(str, routes))}")
        messages.success(request, "Transferred. The days are being rebuilt.")
