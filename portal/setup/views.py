"""Serve the guide from an empty portal to a first invitation, and the page that imports customers."""

import re
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from customers import audit, people
from customers.accounts import invitations
from customers.guards import for_superusers
from customers.models import Invitation, Role, Vhost
from ingest.collect import sources
from ingest.ledger import name_routes, runs
from ingest.models import Log, Source
from portal import first_logins
from portal.setup import customer_import, steps
from reports.business import sheets
from reports.wording.exceptions import BadQuery

VHOSTS_NAMED = 12


class FolderStepForm(forms.Form):
    """The first step adds a folder on this machine as a source."""

    location = forms.CharField(label="Folder on this machine", max_length=500, initial="/var/log/nginx")
    pattern = forms.CharField(
        label="Files in it", max_length=500, initial="**", help_text="Or such as {server}/{vhost}/access.log*"
    )
    vhost = forms.CharField(label="Site, for lines that name none", max_length=253, required=False)

    def carry_out(self, request: HttpRequest) -> None:
        source = Source(name=self.cleaned_data["location"][-100:], **self.cleaned_data)
        source.full_clean()
        try:
            sources.check(source)
            with sources.files_of(source) as files:
                count = len(files)
        except OSError as error:
            raise ValidationError(runs.describe_error(error)) from None
        except ValueError as error:
            raise ValidationError(str(error)) from None
        if not count:
            raise ValidationError("There are no such files there.")
        source.save()
        messages.success(request, f"Files found: {count:,}. A worker loads them now, and goes on collecting.")


class CustomerStepForm(forms.Form):
    """The second step adds a customer with its vhosts."""

    name = forms.CharField(label="Customer’s name", max_length=200)
    vhosts = forms.CharField(label="Its sites", help_text="Such as shop.example.com, separated by spaces.")

    def carry_out(self, request: HttpRequest) -> None:
        names = re.findall(r"[^\s,;]+", self.cleaned_data["vhosts"])
        customer, vhosts = people.add_customer(self.cleaned_data["name"], names)
        name_routes.reconcile()
        audit.record(request, audit.ACCESS, f"Gave to {customer}: {', '.join(map(str, vhosts))}")


class OwnerStepForm(forms.Form):
    """The third step invites a customer's owner."""

    customer = forms.ModelChoiceField(steps.find_real_customers(), empty_label=None)
    email = forms.EmailField(label="Its owner’s email address", max_length=254)

    def carry_out(self, request: HttpRequest) -> None:
        invitations.invite(request, Invitation(role=Role.OWNER, **self.cleaned_data))


_STEPS: dict[str, Any] = {"source": FolderStepForm, "customer": CustomerStepForm, "owner": OwnerStepForm}


@for_superusers
def guide(request: HttpRequest) -> HttpResponse:
    """Show the form of each step, and carry out the one that was posted."""
    posted_step = request.POST.get("step")
    shown = {}
    for step, form_class in _STEPS.items():
        if step == posted_step:
            shown[step] = form_class(request.POST, prefix=step)
        else:
            shown[step] = form_class(prefix=step)

    if posted_step in shown and shown[posted_step].is_valid():
        form = shown[posted_step]
        try:
            form.carry_out(request)
            return redirect("setup")
        except ValidationError as error:
            form.add_error(None, error.messages)
    context = {
        "forms": shown,
        "has_source": steps.has_source(),
        "logs": Log.objects.count(),
        "failing": Source.objects.exclude(error="").first(),
        "found": Vhost.objects.filter(customer=None)[:VHOSTS_NAMED],
        "customers": steps.find_real_customers().count(),
        "has_people": steps.has_people(),
        "is_branded": settings.FIRM_LOGO,
        "is_first_login": str(request.user) in first_logins.ADDRESSES.values(),
    }
    return render(request, "setup/guide.html", context)


@for_superusers
def import_customers(request: HttpRequest) -> HttpResponse:
    """Show the upload form, and preview or import the file that was posted."""
    template = "setup/import.html"
    file = request.FILES.get("file")
    if not file:
        return render(request, template)

    name = str(file.name)
    is_preview = "preview" in request.POST
    try:
        sheets.check_size(name, file.size or 0)
        counts = customer_import.import_customers(name, file.read(), preview=is_preview)
    except BadQuery as error:
        return render(request, template, {"error": error}, status=400)

    if is_preview:
        return render(request, template, {"preview": f"{name} is in order, and nothing is stored yet. {counts}"})
    audit.record(request, audit.ACCESS, f"Imported {name}. {counts}")
    messages.success(request, f"{name} is imported. {counts}")
    return redirect("customers")
