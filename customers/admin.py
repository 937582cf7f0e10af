"""Admin pages for customers and people. Vhosts have theirs in `ingest`, which applies their changes."""

from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.auth import admin as auth_admin
from django.db.models import Count
from django.http import HttpRequest

from customers.models import Customer, Membership, Token, User, Vhost


class MembershipForm(forms.ModelForm):
    def clean(self) -> dict[str, Any]:
        values = self.cleaned_data
        if vhosts := values.get("vhosts"):
            values["limited"] = True
            if strangers := [vhost.name for vhost in vhosts if vhost.customer != values.get("customer")]:
                self.add_error("vhosts", f"Give {', '.join(strangers)} to this customer first.")
        super().clean()
        return values


class MembershipInline(admin.TabularInline):
    model = Membership
    form = MembershipForm
    autocomplete_fields = ["user", "customer", "vhosts"]
    extra = 0


class ListedInline(admin.TabularInline):
    """Rows that are made elsewhere."""

    extra = 0

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


class VhostInline(ListedInline):
    model = Vhost
    fields = readonly_fields = ("time_zone", "visible_from")
    show_change_link = True
    can_delete = False


class TokenInline(ListedInline):
    model = Token
    fields = readonly_fields = ("created",)
    verbose_name_plural = "API tokens (made by “daybook token”)"


@admin.register(Customer)
class CustomerAdmin(admin.ModelAdmin):
    list_display = ["name", "vhost_count"]
    search_fields = ["name"]
    ordering = ["name"]
    inlines = [MembershipInline, VhostInline]

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).annotate(vhost_count=Count("vhosts"))

    @admin.display(description="vhosts", ordering="vhost_count")
    def vhost_count(self, customer: Any) -> int:
        return int(customer.vhost_count)


@admin.register(User)
class UserAdmin(auth_admin.UserAdmin):
    list_display = ["email", "sees_all_reports", "is_staff", "is_active", "last_login"]
    list_filter = ["sees_all_reports", "is_staff", "is_active"]
    search_fields = ["email"]
    ordering = ["email"]
    readonly_fields = ["last_login"]
    inlines = [MembershipInline, TokenInline]
    add_fieldsets = [(None, {"fields": ["email", "password1", "password2", "sees_all_reports"]})]
    fieldsets = [
        (None, {"fields": ["email", "password", "is_active", "last_login"]}),
        ("Staff", {"fields": ["sees_all_reports", "is_staff", "is_superuser", "groups"]}),
    ]
