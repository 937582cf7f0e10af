"""Ordering a run of the nightly steps."""

from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest

from ingest.models import Run
from portal.operations import steps


class RunForm(forms.ModelForm):
    steps = forms.MultipleChoiceField(
        choices=[(name, name) for name in steps.STEPS], initial=list(steps.STEPS), widget=forms.CheckboxSelectMultiple
    )
    first = forms.DateField(label="First day", required=False, help_text="Blank for all that is still to be done.")
    last = forms.DateField(label="Last day", required=False, help_text="Blank for the first.")

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        if not self.errors:
            try:
                run = steps.new_run(data["steps"], data["first"], data["last"])
            except ValueError as error:
                raise forms.ValidationError(str(error)) from None
            self.instance.subject = run.subject
            data |= {"steps": run.steps, "first": run.first, "last": run.last}
        return data


@admin.register(Run)
class RunAdmin(admin.ModelAdmin):
    list_display = ["subject", "state", "started", "duration", "counts", "error"]
    list_filter = ["state"]
    search_fields = ["subject", "error"]

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **options: Any) -> Any:
        return super().get_form(request, obj, change, **options, **({} if obj else {"form": RunForm}))

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return self.list_display if obj else ["steps", "first", "last"]

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False
