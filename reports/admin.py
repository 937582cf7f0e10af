from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest
from django.utils import timezone

from customers.admin import Audited
from customers.models import User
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
        if self.instance.names:
            self.initial["vhosts"] = list(editions.vhosts_of(self.instance))

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        if self.errors:
            return data
        try:
            query.parse_sections([data["sections"]])
            filters.parse(data["filters"].splitlines())
        except query.BadQuery as error:
            raise forms.ValidationError(str(error)) from None
        owners = {vhost.customer for vhost in data["vhosts"]}
        if not data["customer"] and len(owners) == 1:
            data["customer"] = next(iter(owners))
        if not (data["customer"] or data["vhosts"]):
            raise forms.ValidationError("Pick a customer, or some vhosts.")
        if data["customer"] and owners - {data["customer"]}:
            raise forms.ValidationError({"vhosts": f"Not all of these are vhosts of {data['customer']}."})
        if not data["customer"] and mailing.staff_among(data["recipients"]) != data["recipients"]:
            raise forms.ValidationError({"recipients": "Only staff may get vhosts that are not all of one customer."})
        for user in User.objects.filter(email__in=[address.lower() for address in data["recipients"]]):
            if data["customer"] and not (user.sees_all_reports or user.memberships.filter(customer=data["customer"])):
                raise forms.ValidationError({"recipients": f"{user} has a login, and none at {data['customer']}."})
        self.instance.names = [vhost.name for vhost in data["vhosts"]]
        return data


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
        return f"of {obj.customer or 'staff'}, to {', '.join(obj.recipients) or 'nobody'}"

    @admin.display(description="next due")
    def next_due(self, schedule: Schedule) -> Any:
        return next(editions.times_due(schedule, schedule.planned_until)) if schedule.enabled else None


@admin.register(Edition)
class EditionAdmin(admin.ModelAdmin):
    list_display = fields = readonly_fields = ("schedule", "first", "last", "state", "deadline", "error")
    list_filter = ["state"]
    ordering = ["-pk"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False
