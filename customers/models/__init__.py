"""The tables of customers and vhosts, of the people who may read their reports, and of what those did."""

from customers.models.audit import AuditEntry
from customers.models.people import Invitation, Membership, Role, Secret, ShareLink, Token, User
from customers.models.rules import EventPath, Rule
from customers.models.tenures import Affiliation, Tenure
from customers.models.vhosts import Alias, Customer, HostNameField, Vhost, zone_choices

__all__ = [
    "Affiliation",
    "Alias",
    "AuditEntry",
    "Customer",
    "EventPath",
    "HostNameField",
    "Invitation",
    "Membership",
    "Role",
    "Rule",
    "Secret",
    "ShareLink",
    "Tenure",
    "Token",
    "User",
    "Vhost",
    "zone_choices",
]
