"""Admin pages for vhosts. A change makes days stale at once, and the worker's next sweep rebuilds them."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.widgets import AutocompleteSelect
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils.http import urlencode

from customers.models import Alias, Vhost
from ingest import merging, routing


class AliasInline(admin.TabularInline):
    model = Alias
    extra = 1


class MergeForm(forms.Form):
    into = forms.ModelChoiceField(
        Vhost.objects.all(), widget=AutocompleteSelect(Alias._meta.get_field("vhost"), admin.site)
    )
    transfer = forms.BooleanField(required=False, label="Also transfer the days that were another customer's")


@admin.register(Vhost)
class VhostAdmin(admin.ModelAdmin):
    list_display = ["name", "customer", "time_zone", "alias_list"]
    list_filter = [("customer", admin.EmptyFieldListFilter)]
    list_select_related = ["customer"]
    search_fields = ["name", "aliases__name", "customer__name"]
    autocomplete_fields = ["customer"]
    inlines = [AliasInline]
    actions = ["merge"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Vhost]:
        return super().get_queryset(request).prefetch_related("aliases")

    def view_on_site(self, vhost: Vhost) -> str:
        return f"{reverse('dashboard')}?{urlencode({'vhost': vhost.name})}"

    @admin.display(description="aliases")
    def alias_list(self, vhost: Vhost) -> str:
        return ", ".join(alias.name for alias in vhost.aliases.all())

    def has_delete_permission(self, request: HttpRequest, obj: Vhost | None = None) -> bool:
        """A vhost that has hits would only be discovered again, without the record of whose they were."""
        return obj is not None and not obj.routes.exists() and super().has_delete_permission(request, obj)

    def save_related(self, request: HttpRequest, form: forms.ModelForm, formsets: Any, change: bool) -> None:
        super().save_related(request, form, formsets, change)
        if change and "name" in form.changed_data:
            merging.keep_old_name(form.instance, form.initial["name"])
        routing.reconcile()

    @admin.action(description="Merge selected vhosts into another", permissions=["change"])
    def merge(self, request: HttpRequest, vhosts: QuerySet[Vhost]) -> HttpResponse | None:
        form = MergeForm(request.POST if "confirmed" in request.POST else None)
        if form.is_valid():
            try:
                merging.merge(list(vhosts), **form.cleaned_data)
            except ValidationError as error:
                form.add_error(None, error)
            else:
                self.log_change(request, form.cleaned_data["into"], "Merged other vhosts into it.")
                messages.success(request, f"Merged into {form.cleaned_data['into']}. Its days are being rebuilt.")
                return None
        context = {
            **self.admin_site.each_context(request),
            "title": "Merge vhosts",
            "form": form,
            "vhosts": vhosts,
        }
        return render(request, "admin/ingest/merge.html", context)
