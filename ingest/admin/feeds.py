"""Admin pages for servers' tokens, and for the logs that they send."""

from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.defaultfilters import filesizeformat

from customers.admin import Audited
from ingest.collect.feeds import tokens
from ingest.models import Feed, ServerToken, Shipment


@admin.register(ServerToken)
class ServerTokenAdmin(Audited):
    """Deleting one revokes it."""

    list_display = ["server", "ending", "created"]
    search_fields = ["server__name"]
    autocomplete_fields = ["server", "relays_for"]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return ["server"] if obj else []

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        obj.secret = "" if change else tokens.fill(obj)
        super().save_model(request, obj, form, change)

    def response_add(self, request: HttpRequest, obj: Any, post_url_continue: str | None = None) -> HttpResponse:
        context = {**self.admin_site.each_context(request), "title": f"The token of {obj.server}", "secret": obj.secret}
        return render(request, "admin/ingest/token.html", context)


@admin.register(Feed)
class FeedAdmin(admin.ModelAdmin):
    list_display = ["path", "server", "heard", "received", "waiting", "problem", "ignored"]
    list_filter = [("problem", admin.EmptyFieldListFilter), "server"]
    search_fields = ["path", "server__name"]
    readonly_fields = ["server", "path", "labels", "altered", "heard", "received", "log", "problem", "ignored"]
    fields = [*readonly_fields, "vhost", "format", "zone"]
    ordering = ["-heard"]
    actions = ["insist", "ignore"]

    def get_queryset(self, request: HttpRequest) -> Any:
        feeds = super().get_queryset(request).select_related("server").defer("beginning")
        return feeds.annotate(waiting=Sum("shipments__size", default=0))

    @admin.display(ordering="waiting")
    def waiting(self, feed: Any) -> str:
        return filesizeformat(feed.waiting)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: Feed, form: Any, change: bool) -> None:
        obj.tried = 0
        obj.save(update_fields=[*form.changed_data, "tried"])  # the intake may have changed the others meanwhile

    @admin.action(description="Load selected feeds all the same", permissions=["change"])
    def insist(self, request: HttpRequest, chosen: QuerySet[Feed]) -> None:
        Feed.objects.filter(pk__in=chosen.values("pk")).update(tried=0, insisted=True)
        messages.success(request, "A worker tries them again in a moment.")

    @admin.action(
        description="Throw away selected held feeds, and all that those files send later", permissions=["change"]
    )
    def ignore(self, request: HttpRequest, chosen: QuerySet[Feed]) -> None:
        held = list(chosen.exclude(problem="").values_list("pk", flat=True))
        Feed.objects.filter(pk__in=held).update(ignored=True, problem="")
        Shipment.objects.filter(feed__in=held).delete()
        messages.success(request, f"Feeds that are ignored from now on: {len(held)}.")
