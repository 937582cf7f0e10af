"""Admin pages for vhosts. A change makes days stale at once, and the worker's next sweep rebuilds them."""

from datetime import date
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.widgets import AutocompleteSelect
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils.http import urlencode
from django.utils.text import Truncator

from customers import assigning, audit, holdings
from customers.admin import Audited
from customers.models import Alias, Customer, EventPath, Rule, Vhost
from customers.resolving import resolve
from ingest.admin.confirming import confirm
from ingest.days import sealed_days, staleness
from ingest.ledger import merge_vhosts, name_routes, unknown_owners
from ingest.models import DocumentRoot


class AliasInline(admin.TabularInline):
    model = Alias
    extra = 1


class RuleInline(admin.TabularInline):
    model = Rule
    extra = 1


class DocumentRootInline(admin.TabularInline):
    model = DocumentRoot
    extra = 1


class EventPathInline(admin.StackedInline):
    model = EventPath


class RebuildForm(forms.Form):
    first = forms.DateField(label="From", required=False, widget=forms.DateInput({"type": "date"}))
    last = forms.DateField(label="To", required=False, widget=forms.DateInput({"type": "date"}))

    def clean(self) -> dict[str, Any]:
        days = {name: day for name, day in self.cleaned_data.items() if day}
        if days.get("first", date.min) > days.get("last", date.max):
            raise ValidationError("The range ends before it begins.")
        return days


class MergeForm(forms.Form):
    into = forms.ModelChoiceField(
        Vhost.objects.all(), widget=AutocompleteSelect(Alias._meta.get_field("vhost"), admin.site)
    )
    transfer = forms.BooleanField(required=False, label="Also transfer the days that were another customer's")


class AssignForm(forms.Form):
    customer = forms.ModelChoiceField(
        Customer.objects.all(),
        required=False,
        widget=AutocompleteSelect(Vhost._meta.get_field("customer"), admin.site),
        help_text="Blank takes them from their customers.",
    )


class EarlierCustomerForm(forms.Form):
    """A subclass adds the field `stretches`, whose choices depend on the selected vhosts."""

    customer = forms.ModelChoiceField(
        Customer.objects.all(),
        required=False,
        widget=AutocompleteSelect(Vhost._meta.get_field("customer"), admin.site),
        help_text="Blank if it isn't known.",
    )
    field_order = ["stretches"]


def _make_earlier_customer_form(found: list[unknown_owners.UnownedStretch]) -> type[forms.Form]:
    customers = Customer.objects.in_bulk([stretch.tenure.customer_id for stretch in found])
    choices = []
    for stretch in found:
        whose = customers.get(stretch.tenure.customer_id, "not known")
        choices.append((stretch.key, f"{stretch}: {whose}"))

    class Form(EarlierCustomerForm):
        stretches = forms.MultipleChoiceField(label="Days", choices=choices, widget=forms.CheckboxSelectMultiple)

    return Form


class VhostForm(forms.ModelForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if "visible_from" in self.fields:
            self.fields["visible_from"].show_hidden_initial = True

    def clean_visible_from(self) -> date | None:
        """Keep the stored date unless staff changed the one that they were shown.

        A form that is sent twice still has the date from before the move, and must not transfer the days.
        """
        shown = self.data.get(self.add_initial_prefix("visible_from"))
        if shown is not None and "visible_from" not in self.changed_data:
            return self.instance.visible_from  # type: ignore[no-any-return]
        return self.cleaned_data["visible_from"]  # type: ignore[no-any-return]


@admin.register(Vhost)
class VhostAdmin(Audited):
    form = VhostForm
    readonly_fields = ["earlier_customers"]
    list_display = ["name", "customer", "time_zone", "masked", "alias_list"]
    list_filter = [("customer", admin.EmptyFieldListFilter), "masked"]
    list_select_related = ["customer"]
    search_fields = ["name", "aliases__name", "customer__name"]
    autocomplete_fields = ["customer"]
    inlines = [AliasInline, RuleInline, DocumentRootInline, EventPathInline]
    actions = ["assign", "name_earlier_customer", "mask", "merge", "rebuild"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Vhost]:
        return super().get_queryset(request).prefetch_related("aliases")

    def view_on_site(self, vhost: Vhost) -> str:
        return f"{reverse('dashboard')}?{urlencode({'vhost': vhost.name})}"

    @admin.display(description="aliases")
    def alias_list(self, vhost: Vhost) -> str:
        return ", ".join(alias.name for alias in vhost.aliases.all())

    @admin.display(description="earlier customers")
    def earlier_customers(self, vhost: Vhost) -> str:
        if not vhost.pk:
            return "None"
        held = holdings.find_by_vhost([vhost])[vhost.pk]
        ended = [holding for holding in held if holding.end]
        customers = Customer.objects.in_bulk([holding.customer_id for holding in ended])
        listed = []
        if held and held[0].start:
            listed.append(f"not known, before {held[0].billed_days()[0]}")
        for holding in ended:
            whose = customers.get(holding.customer_id, "not known")
            _, last_day = holding.touched_days()
            listed.append(f"{whose}, until {last_day}")
        return "; ".join(listed) or "None"

    def has_delete_permission(self, request: HttpRequest, obj: Vhost | None = None) -> bool:
        """Refuse to delete a vhost that has hits. It would be discovered again, with no record of whose they were."""
        if obj is None or obj.routes.exists():
            return False
        return super().has_delete_permission(request, obj)

    def changeform_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        """Save nothing, and say why, if an alias turns out to be impossible only when it is applied."""
        try:
            return super().changeform_view(request, *args, **kwargs)
        except ValidationError as error:
            messages.error(request, f"Nothing was saved. {' '.join(error.messages)}")
            return redirect(request.get_full_path())

    def save_related(self, request: HttpRequest, form: forms.ModelForm, formsets: Any, change: bool) -> None:
        super().save_related(request, form, formsets, change)
        if change and "name" in form.changed_data:
            merge_vhosts.keep_old_name(form.instance, form.initial["name"])
        name_routes.reconcile(strict=True)
        if change and "customer" in form.changed_data:
            _tell_of_hidden_days(request, [form.instance])
        if any(formset.model is Alias and formset.has_changed() for formset in formsets):
            _tell_of_days_left_behind(request, form.instance)

    def describe(self, obj: Vhost) -> str:
        text = f"of {obj.customer or 'no customer'}"
        if obj.visible_from:
            text += f", visible from {obj.visible_from}"
        if obj.masked:
            text += ", masked"
        return text

    @admin.action(description="Give selected vhosts to a customer", permissions=["change"])
    def assign(self, request: HttpRequest, vhosts: QuerySet[Vhost]) -> HttpResponse | None:
        def apply(customer: Customer | None) -> str:
            return _change_all(request, vhosts, f"Gave to {customer or 'no customer'}", customer=customer)

        text = (
            "Of a vhost that was another customer's, the new one sees the days from tomorrow on. "
            "To correct a slip, give it to the right customer at once: that one then has the days that were meant."
        )
        return confirm(request, vhosts, "Give vhosts to a customer", text, apply, AssignForm)

    @admin.action(description="Say whose the earlier days were", permissions=["change"])
    def name_earlier_customer(self, request: HttpRequest, vhosts: QuerySet[Vhost]) -> HttpResponse | None:
        found = unknown_owners.find_stretches(vhosts)
        if not found:
            messages.info(request, "These vhosts have no earlier days whose customer wasn't recorded.")
            return None

        def apply(stretches: list[str], customer: Customer | None) -> str:
            named = unknown_owners.name_customer(vhosts, stretches, customer)
            done = f"Recorded as the days of {customer or 'no known customer'}: {', '.join(map(str, named))}"
            audit.record(request, audit.ACCESS, done)
            return f"{done}."

        text = (
            "Daybook has no record of its own of whose these days were. Tick those that were one customer's, and "
            "pick it. Its usage, export and erasure then cover them. To correct a slip, do this again."
        )
        return confirm(request, vhosts, "Name the earlier customer", text, apply, _make_earlier_customer_form(found))

    @admin.action(description="Mask the addresses of selected vhosts", permissions=["change"])
    def mask(self, request: HttpRequest, vhosts: QuerySet[Vhost]) -> HttpResponse | None:
        def apply() -> str:
            return _change_all(request, vhosts, "Masked", masked=True)

        text = "Their customers lose their raw logs, their error logs, and the reports that are in the archive now."
        return confirm(request, vhosts, "Mask addresses", text, apply)

    @admin.action(description="Merge selected vhosts into another", permissions=["change"])
    def merge(self, request: HttpRequest, vhosts: QuerySet[Vhost]) -> HttpResponse | None:
        def apply(into: Vhost, transfer: bool) -> str:
            merged = ", ".join(map(str, vhosts))
            merge_vhosts.merge(list(vhosts), into, transfer=transfer)
            done = f"Merged {merged} into it"
            if transfer:
                done += ", with all their days"
            self.log_change(request, into, f"{done}.")
            return f"Merged into {into}. Its days are being rebuilt."

        text = "These vhosts become aliases of the one that you pick, and take on its rules. Nothing is reloaded."
        return confirm(request, vhosts, "Merge vhosts", text, apply, MergeForm)

    @admin.action(description="Rebuild selected vhosts' days", permissions=["change"])
    def rebuild(self, request: HttpRequest, vhosts: QuerySet[Vhost]) -> HttpResponse | None:
        def apply(**days: date) -> str:
            staleness.rebuild(vhosts, **days)
            return "The days are being rebuilt."

        text = "These vhosts are summarised again from their detail. Leave the dates blank for all days."
        return confirm(request, vhosts, "Rebuild days", text, apply, RebuildForm)


def _change_all(request: HttpRequest, chosen: QuerySet[Vhost], done: str, **fields: Any) -> str:
    """Set fields of many vhosts, and return the message for staff. `done` begins it and the audit log's entry."""
    vhosts = list(Vhost.objects.filter(pk__in=chosen.values("pk")))
    for vhost in vhosts:
        for name, value in fields.items():
            setattr(vhost, name, value)
    with transaction.atomic():
        assigning.save_all(vhosts)
        name_routes.reconcile()
    if "customer" in fields:
        _tell_of_hidden_days(request, vhosts)
    audit.record(request, audit.ACCESS, f"{done}: {', '.join(map(str, vhosts))}")
    return f"{done}: {len(vhosts):,} vhost{pluralize(len(vhosts))}."


def _tell_of_hidden_days(request: HttpRequest, vhosts: list[Vhost]) -> None:
    hidden = [vhost.name for vhost in vhosts if vhost.customer_id and vhost.first_visible_day() > vhost.today()]
    if hidden:
        messages.info(
            request,
            f"The days up to today stay the earlier customer's, for {Truncator(', '.join(hidden)).words(10)}. "
            "To transfer them, clear the vhost's “Visible from”.",
        )


def _tell_of_days_left_behind(request: HttpRequest, heir: Vhost) -> None:
    """Warn staff if a vhost that this one has absorbed keeps pruned days under its old name."""
    remains = list(sealed_days.with_sealed_history(Vhost.objects.filter(routes=None)).values_list("name", flat=True))
    absorbed = sorted(name for name, home in resolve(remains).items() if home == heir and name != heir.name)
    if absorbed:
        messages.warning(
            request,
            f"Some days of {Truncator(', '.join(absorbed)).words(10)} can't be added to {heir}, as their logs are no "
            "longer kept. Those days stay under their old name.",
        )


@admin.register(Rule)
class RuleAdmin(admin.ModelAdmin):
    list_display = ["__str__", "replacement", "vhost"]
    list_filter = ["kind", ("vhost", admin.EmptyFieldListFilter)]
    list_select_related = ["vhost"]
    search_fields = ["pattern", "vhost__name"]
    autocomplete_fields = ["vhost"]
