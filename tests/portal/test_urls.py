"""Every URL, as everyone who must not see Acme's data. A new URL fails here until it has a rule."""

import pytest
from django.urls import URLResolver, get_resolver, reverse

from customers import tokens
from reports.dashboard.cards import CARDS, TABS
from tests.logs import DAY

GUARDED = {
    "dashboard": [[]],
    "list": [[name] for name in TABS],
    "card": [[name] for name in CARDS],
    "sites": [[]],
    "arrived": [[]],
    "api:report": [[]],
}
PERSONAL = {"logout", "password"}
PUBLIC = {"login", "health", "api:api-root"}


def url_names(patterns, prefix=""):
    for pattern in patterns:
        if not isinstance(pattern, URLResolver):
            yield f"{prefix}{pattern.name}"
        elif pattern.namespace != "admin":
            yield from url_names(pattern.url_patterns, f"{pattern.namespace}:" if pattern.namespace else "")


def responses(client, user, *vhosts):
    client.force_login(user)
    headers = {"Authorization": f"Bearer {tokens.issue(user)}"}
    asked = {"vhost": vhosts, "from": DAY, "to": DAY}
    return [client.get(reverse(name, args=args), asked, headers=headers) for name in GUARDED for args in GUARDED[name]]


def test_every_url_has_a_rule():
    assert set(url_names(get_resolver().url_patterns)) == {*GUARDED, *PERSONAL, *PUBLIC}


def test_nobody_gets_past_the_login(cast, client):
    for name, arguments in [*GUARDED.items(), *((name, [[]]) for name in [*PERSONAL, "admin:index"])]:
        response = client.get(reverse(name, args=arguments[0]), {"vhost": "b.example"})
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


def test_the_admin_is_closed_to_customers(cast, client):
    client.force_login(cast.owner)
    assert "login" in client.get(reverse("admin:ingest_rejectedline_changelist")).url
