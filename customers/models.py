"""Customers, vhosts and the people who may read their reports."""

from datetime import date, datetime
from functools import cache
from typing import Any, ClassVar
from zoneinfo import ZoneInfo, available_timezones

from django.conf import settings
from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.models import PermissionsMixin
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models.functions import Lower
from django.utils.translation import gettext_lazy as _

from customers import names


@cache
def zone_choices() -> list[tuple[str, str]]:
    return [(zone, zone) for zone in sorted(available_timezones() - {"Factory", "localtime"})]


class HostNameField(models.CharField):
    def clean(self, value: Any, model_instance: models.Model | None) -> Any:
        name = names.normalise(str(value))
        if not names.is_valid(name):
            raise ValidationError(f"“{value}” is not a host name. Write it like shop.example.com.")
        return super().clean(name, model_instance)


class Customer(models.Model):
    name = models.CharField(max_length=200, unique=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class Vhost(models.Model):
    name = HostNameField(max_length=253, unique=True, help_text="After a rename, the old name stays as an alias.")
    customer = models.ForeignKey(
        Customer,
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="vhosts",
        help_text="Without a customer, only staff see this vhost.",
    )
    time_zone = models.CharField(
        max_length=64,
        blank=True,
        choices=zone_choices,
        help_text="Where its days begin and end. Blank follows the TIME_ZONE setting.",
    )
    visible_from = models.DateField(
        null=True,
        blank=True,
        help_text="The customer sees no earlier day. Set when the vhost comes from another customer; "
        "clear it to transfer the earlier days too.",
    )
    # The id of the latest customer. It is no foreign key, as it must outlive that customer.
    holder = models.BigIntegerField(null=True, editable=False)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def save(self, *args: Any, **kwargs: Any) -> None:
        """Keep the rule that a new customer doesn't inherit an old one's days, whoever changes the field."""
        if self.customer_id not in (None, self.holder):
            if self.holder is not None:
                self.visible_from = date.fromordinal(self.today().toordinal() + 1)
            self.holder = self.customer_id
            if kwargs.get("update_fields"):
                kwargs["update_fields"] = {*kwargs["update_fields"], "holder", "visible_from"}
        super().save(*args, **kwargs)

    @property
    def zone(self) -> str:
        return self.time_zone or settings.TIME_ZONE

    def today(self) -> date:
        return datetime.now(ZoneInfo(self.zone)).date()

    def clean(self) -> None:
        stored_name = Vhost.objects.filter(pk=self.pk).values_list("name", flat=True).first()
        if names.UNASSIGNED in (self.name, stored_name) and (self.customer_id or self.name != stored_name):
            raise ValidationError(f"“{names.UNASSIGNED}” holds many sites' lines, and stays with staff.")
        if alias := Alias.objects.filter(name=self.name).exclude(vhost=self.pk).first():
            raise ValidationError({"name": f"{self.name} is already an alias of {alias.vhost}."})


class Alias(models.Model):
    vhost = models.ForeignKey(Vhost, models.CASCADE, related_name="aliases")
    name = HostNameField(max_length=253, unique=True, help_text="Another name under which it is logged.")

    class Meta:
        ordering = ["name"]
        verbose_name_plural = "aliases"

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        """An alias swallows a vhost of its name that was merely discovered, but none that is in use."""
        if self.name == names.UNASSIGNED:
            raise ValidationError({"name": f"“{names.UNASSIGNED}” is reserved."})
        in_use = models.Q(holder__isnull=False) | models.Q(aliases__isnull=False) | models.Q(pk=self.vhost_id)
        if Vhost.objects.filter(in_use, name=self.name).exists():
            raise ValidationError(
                {"name": f"{self.name} is a vhost in use. To join two vhosts, merge them in the vhost list."}
            )


class UserManager(BaseUserManager["User"]):
    def get_by_natural_key(self, username: str | None) -> "User":
        return self.get(email__iexact=username)

    def create_user(self, email: str, password: str | None = None, **fields: Any) -> "User":
        user = self.model(email=self.normalize_email(email), **fields)
        user.set_password(password)
        user.save()
        return user

    def create_superuser(self, email: str, password: str | None = None) -> "User":
        return self.create_user(email, password, sees_all_reports=True, is_staff=True, is_superuser=True)


class User(AbstractBaseUser, PermissionsMixin):
    email = models.EmailField(_("email address"), unique=True)
    is_active = models.BooleanField("active", default=True, help_text="Untick to end logins and tokens.")
    sees_all_reports = models.BooleanField(default=False, help_text="Staff: reads every vhost's reports.")
    is_staff = models.BooleanField("may use the admin", default=False)

    objects: ClassVar[UserManager] = UserManager()

    USERNAME_FIELD = EMAIL_FIELD = "email"

    class Meta:
        ordering = ["email"]
        constraints = [
            models.UniqueConstraint(
                Lower("email"), name="one_user_per_address", violation_error_message="That address is taken."
            )
        ]


class Membership(models.Model):
    class Role(models.TextChoices):
        OWNER = "owner"
        TEAMMATE = "teammate"

    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    customer = models.ForeignKey(Customer, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=16, choices=Role, default=Role.TEAMMATE)
    # A flag of its own, so that losing the last listed vhost doesn't open all the others.
    limited = models.BooleanField(default=False, help_text="Sees only the vhosts listed here.")
    vhosts = models.ManyToManyField(Vhost, blank=True, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "customer"], name="one_membership")]

    def __str__(self) -> str:
        return f"{self.user} at {self.customer}"


class Token(models.Model):
    """An API token. Only its hash is kept."""

    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    ending = models.CharField("ends with", max_length=4, editable=False)
    created = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"…{self.ending}"
