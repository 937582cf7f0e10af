"""The pages on which a customer's owners manage their own scheduled mails."""

from typing import Any

from django import forms
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from customers import audit
from customers.accounts.forms import CustomerForm, vhosts_field
from customers.accounts.team import for_owners
from customers.models import Customer
from reports.models import Schedule
from reports.output.renderers import FORMATS
from reports.schedules import editions

MOST_SCHEDULES = 20  # of one customer
_PERIODS = {
    "daily": Schedule.Period.YESTERDAY,
    "weekly": Schedule.Period.LAST_WEEK,
    "monthly": Schedule.Period.LAST_MONTH,
}


class MailForm(CustomerForm):
    """An owner's scheduled mail.

    It goes to the team alone, so that it ends with each one's access, and can't be used to mail strangers.
    """

    name = forms.CharField(label=_("Subject"), max_length=100)
    frequency = forms.ChoiceField(
        label=_("When"),
        initial="weekly",
        choices=[
            ("daily", _("Each morning, on the day before")),
            ("weekly", _("On Mondays, on the week before")),
            ("monthly", _("On the first, on the month before")),
        ],
    )
    format = forms.ChoiceField(
        label=_("Attached as"), choices=[(name, FORMATS[name].title) for name in ("pdf", "html", "xlsx", "csv")]
    )
    recipients = forms.MultipleChoiceField(
        label=_("To"), widget=forms.CheckboxSelectMultiple, help_text=_("Each gets only the sites that they may read.")
    )
    vhosts = vhosts_field(_("Tick none for all of them, present and future."))
    enabled = forms.BooleanField(label=_("Send it"), required=False, initial=True)

    def __init__(self, customer: Customer, *args: Any, **kwargs: Any) -> None:
        super().__init__(customer, *args, **kwargs)
        team = customer.memberships.order_by("user__email").values_list("user__email", "user__email")
        self.fields["recipients"].choices = list(team)  # type: ignore[attr-defined]

    @transaction.atomic
    def save(self, request: HttpRequest, schedule: Schedule) -> None:
        data = self.cleaned_data
        if {"enabled", "frequency"} & set(self.changed_data):  # a pause is no downtime to make up for
            schedule.planned_until = timezone.now()
        for name in ("name", "frequency", "recipients", "enabled"):
            setattr(schedule, name, data[name])
        schedule.period = _PERIODS[data["frequency"]]
        schedule.formats = [data["format"]]
        schedule.names = [vhost.name for vhost in data["vhosts"]]
        schedule.save()
        schedule.vhosts.set(data["vhosts"])
        recipients = ", ".join(data["recipients"])
        audit.record(request, audit.ACCESS, f"Has “{schedule}” of {self.customer} go to {recipients}")


@for_owners
def listed(request: HttpRequest, customer: Customer) -> HttpResponse:
    """List the customer's own mails, beside the form that adds one."""
    own = customer.schedule_set.filter(by_owner=True).order_by("name")
    form = MailForm(customer, request.POST or None)
    if form.is_valid() and own.count() >= MOST_SCHEDULES:
        form.add_error(None, _("There are %(count)s mails. Delete one first.") % {"count": MOST_SCHEDULES})
    if form.is_valid():
        form.save(request, Schedule(customer=customer, by_owner=True))
        return redirect("mails", customer.pk)
    mails = []
    for schedule in own:
        next_due = None
        if schedule.enabled:
            next_due = next(editions.times_due(schedule, schedule.planned_until))
        mails.append((schedule, next_due))
    return render(request, "team/mails.html", {"customer": customer, "form": form, "mails": mails})


@for_owners
def change(request: HttpRequest, customer: Customer, id: int) -> HttpResponse:
    """Change or delete one of the customer's own mails."""
    schedule = get_object_or_404(customer.schedule_set, by_owner=True, pk=id)
    initial = vars(schedule) | {"format": schedule.formats[0], "vhosts": []}
    if schedule.names:  # a mail for all sites has none ticked
        initial["vhosts"] = editions.find_vhosts(schedule)
    form = MailForm(customer, request.POST or None, initial=initial)
    if "remove" in request.POST:
        audit.record(request, audit.ACCESS, f"Deleted the mail “{schedule}” of {customer}")
        schedule.delete()
    elif form.is_valid():
        form.save(request, schedule)
    else:
        return render(request, "team/mail.html", {"customer": customer, "form": form, "schedule": schedule})
    return redirect("mails", customer.pk)
