"""The admin's pages for notes, schedules and their editions."""

from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest
from django.utils import timezone

from customers.admin import Audited
from customers.models import Customer, User
from reports.engine import filters, query
from reports.models import Edition, Note, Schedule
from reports.output.renderers import FORMATS
from reports.schedules import editions, mailing


@admin.register(Note)
class NoteAdmin(admin.ModelAdmin):
    list_display = ["day", "vhost", "text", "author"]
    list_select_related = ["vhost", "author"]
    search_fields = ["text", "vhost__name"]
    autocomplete_fields = ["vhost"]


class ScheduleForm(forms.ModelForm):
    formats = forms.MultipleChoiceField(
        choices=[(name, each.title) for name, each in FORMATS.items() if not each.of_detail],
        initial=["html"],
        widget=forms.CheckboxSelectMultiple,
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["recipients"].widget.attrs["class"] = "vLargeTextField"
        if self.instance.names:  # a vhost that was merged since is shown as the one that it went into
            self.initial["vhosts"] = list(editions.find_vhosts(self.instance))

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        if self.errors:
            return data
        try:
            query.parse_sections([data["sections"]])
            filters.parse(data["filters"].splitlines())
        except query.BadQuery as error:
            raise forms.ValidationError(str(error)) from None
        self._settle_customer(data)
        self._check_recipients(data["customer"], data["recipients"])
        self.instance.names = [vhost.name for vhost in data["vhosts"]]
        return data

    def _settle_customer(self, data: dict[str, Any]) -> None:
        """Fill in the customer if all vhosts have the same one, and refuse vhosts of any other."""
        owners = {vhost.customer for vhost in data["vhosts"]}
        if not data["customer"] and len(owners) == 1:
            data["customer"] = next(iter(owners))
        if not (data["customer"] or data["vhosts"]):
            raise forms.ValidationError("Pick a customer, or some vhosts.")
        if data["customer"] and owners - {data["customer"]}:
            raise forms.ValidationError({"vhosts": f"Not all of these are vhosts of {data['customer']}."})

    def _check_recipients(self, customer: Customer | None, recipients: list[str]) -> None:
        """Refuse recipients who would be mailed another customer's data."""
        if not customer:
            if mailing.find_staff_addresses(recipients) != recipients:
                message = "Only staff may get vhosts that are not all of one customer."
                raise forms.ValidationError({"recipients": message})
            return
        for user in User.objects.filter(email__in=[address.lower() for address in recipients]):
            if not (user.sees_all_reports or user.memberships.filter(customer=customer)):
                raise forms.ValidationError({"recipients": f"{user} has a login, and none at {customer}."})


@admin.register(Schedule)
class ScheduleAdmin(Audited):
    form = ScheduleForm
    list_display = ["name", "customer", "period", "frequency", "enabled", "next_due"]
    list_select_related = ["customer"]
    search_fields = ["name", "customer__name"]
    autocomplete_fields = ["customer", "vhosts"]

    def save_model(self, request: HttpRequest, obj: Schedule, form: Any, change: bool) -> None:
        if {"enabled", "frequency", "period"} & set(form.changed_data):  # a pause is no downtime to make up for
            obj.planned_until = timezone.now()
        super().save_model(request, obj, form, change)

    def describe(self, obj: Schedule) -> str:
        """Say whose schedule it is and who gets it, for the audit log."""
        return f"of {obj.customer or 'staff'}, to {', '.join(obj.recipients) or 'nobody'}"

    @admin.display(description="next due")
    def next_due(self, schedule: Schedule) -> Any:
        if not schedule.enabled:
            return None
        return next(editions.times_due(schedule, schedule.planned_until))


@admin.register(Edition)
class EditionAdmin(admin.ModelAdmin):
    fields = ("schedule", "first", "last", "state", "deadline", "error")
    list_display = fields
    readonly_fields = fields
    list_filter = ["state"]
    ordering = ["-pk"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False
