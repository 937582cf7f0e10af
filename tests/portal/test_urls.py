"""Every URL, as everyone who must not see Acme's data. A new URL fails here until it has a rule."""

from uuid import uuid4

import pytest
from django.urls import URLResolver, get_resolver, reverse

from customers import tokens
from reports.dashboard.cards import CARDS
from reports.sections import SECTIONS
from tests.logs import DAY

GUARDED = {
    "dashboard": [[]],
    "list": [[name] for name in [*SECTIONS, "breakdown"]],
    "card": [[name] for name in CARDS],
    "sites": [[]],
    "values": [[]],
    "arrived": [[]],
    "live": [[]],
    "timings": [[]],
    "timings-setup": [[]],
    "api:report": [[]],
    **{name: [[]] for name in ("errors", "errors-events", "errors-overview", "errors-sites", "spikes")},
    **{name: [[]] for name in ("api:errors", "api:error-groups")},
}
PERSONAL = {"logout", "password", "archive", "new-report", "api:vhosts"}  # they show nothing of another's
# tests/reports/test_archive.py and test_notes.py have their outsiders' cases.
TESTED_APART = {"stored-report": [uuid4()], "delete-report": [uuid4()], "pin-note": [], "remove-note": [1]}
TESTED_APART |= {"errors-download": [], "errors-spike": []}  # in tests/reports/test_errors.py
FOR_STAFF = {"operations": [], "retry-run": [1], "gap": [1], "metrics": []}
FOR_STAFF |= {"figures-preview": [uuid4()]}
FOR_STAFF |= {name: [] for name in ("figures", "figures-remove", "usage", "api:figures", "api:usage")}
FOR_SERVERS = {"intake-ship": [], "intake-lines": [], "intake-load": ["a-label"]}
PUBLIC = {"login", "shipper", "timings-script", "health", "api:api-root", "api:openapi-json", "api:openapi-view"}


def url_names(patterns, prefix=""):
    for pattern in patterns:
        if not isinstance(pattern, URLResolver):
            yield f"{prefix}{pattern.name}"
        elif pattern.namespace != "admin":
            yield from url_names(pattern.url_patterns, f"{pattern.namespace}:" if pattern.namespace else "")


def responses(client, user, *vhosts):
    client.force_login(user)
    headers = {"Authorization": f"Bearer {tokens.issue(user)}"}
    asked = {"vhost": vhosts, "from": DAY, "to": DAY, "by": "path", "of": "path"}
    return [client.get(reverse(name, args=args), asked, headers=headers) for name in GUARDED for args in GUARDED[name]]


def test_every_url_has_a_rule():
    assert set(url_names(get_resolver().url_patterns)) == {
        *GUARDED,
        *PERSONAL,
        *TESTED_APART,
        *FOR_STAFF,
        *FOR_SERVERS,
        *PUBLIC,
    }


def test_nobody_gets_past_the_login(cast, client):
    urls = (
        {name: [] for name in [*PERSONAL, "admin:index"]}
        | TESTED_APART
        | FOR_STAFF
        | {n: a[0] for n, a in GUARDED.items()}
    )
    for name, arguments in urls.items():
        response = client.get(reverse(name, args=arguments), {"vhost": "b.example"})
        assert response.status_code == 401 or "login" in response.url


@pytest.mark.parametrize(("who", "own"), [("outsider", "rival.example"), ("teammate", "a.example")])
def test_anothers_vhost_is_not_found(cast, client, who, own):
    for vhosts in (["b.example"], [own, "b.example"], ["default"]):
        for response in responses(client, getattr(cast, who), *vhosts):
            assert response.status_code == 404
            assert "only-on" not in response.text
    for response in responses(client, getattr(cast, who), own):
        assert response.status_code == 200
        assert "b.example" not in response.text
        assert "no-store" in response.headers["Cache-Control"]


@pytest.mark.parametrize("who", ["owner", "staff"])
def test_its_owner_and_staff_see_it(cast, client, who):
    answers = responses(client, getattr(cast, who), "b.example")
    assert {response.status_code for response in answers} == {200}
    assert any("/only-on-b.example" in response.text for response in answers)


def test_personal_pages_name_nothing_of_anothers(cast, client):
    client.force_login(cast.outsider)
    headers = {"Authorization": f"Bearer {tokens.issue(cast.outsider)}"}
    for name in ["dashboard", *PERSONAL]:
        text = client.get(reverse(name), headers=headers).text
        assert "b.example" not in text
        assert "Acme" not in text


def test_operations_are_closed_to_customers(cast, client):
    client.force_login(cast.owner)
    headers = {"Authorization": f"Bearer {tokens.issue(cast.owner)}"}
    for name, arguments in FOR_STAFF.items():
        assert client.get(reverse(name, args=arguments), headers=headers).status_code in (401, 404)


def test_the_intake_takes_no_persons_token_or_login(cast, client):
    client.force_login(cast.staff)
    headers = {"Authorization": f"Bearer {tokens.issue(cast.staff)}"}
    for name, arguments in FOR_SERVERS.items():
        ask = client.get if arguments else client.post
        assert ask(reverse(name, args=arguments), headers=headers).status_code == 401


def test_the_admin_is_closed_to_customers(cast, client):
    client.force_login(cast.owner)
    assert "login" in client.get(reverse("admin:ingest_rejectedline_changelist")).url
