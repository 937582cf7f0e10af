"""Of allauth's pages, only those named here exist. It finds them by their names."""

from allauth.account import views as allauth
from django.conf import settings
from django.urls import URLPattern, URLResolver, include, path, re_path

from customers.accounts import invitations, own, sharing, staff, team

urlpatterns: list[URLPattern | URLResolver] = [
    path("login", allauth.login, name="account_login"),
    path("logout", allauth.logout, name="account_logout"),
    path("password", allauth.password_change, name="account_change_password"),
    path("password/first", allauth.password_set, name="account_set_password"),
    path("password/again", allauth.reauthenticate, name="account_reauthenticate"),
    path("password/reset", allauth.password_reset, name="account_reset_password"),
    path("password/reset/sent", allauth.password_reset_done, name="account_reset_password_done"),
    path("password/reset/done", allauth.password_reset_from_key_done, name="account_reset_password_from_key_done"),
    re_path(
        r"^password/reset/(?P<uidb36>[0-9A-Za-z]+)-(?P<key>.+)/$",
        allauth.password_reset_from_key,
        name="account_reset_password_from_key",
    ),
    path("two-factor/", include("allauth.mfa.urls")),
    path("invitation/<slug:secret>", invitations.accept, name="invitation"),
    path("account", own.account, name="account"),
    path("account/tokens/<int:id>/revoke", own.revoke, name="revoke-token"),
    path("unlock", sharing.unlock, name="unlock"),
    path("audit", staff.audit_log, name="audit"),
    path("customers/", staff.customers, name="customers"),
    path("customers/stop-viewing", staff.stop_viewing, name="stop-viewing"),
    path("customers/<int:customer>/view", staff.view_as, name="view-as"),
    path("customers/<int:customer>/people", team.team, name="team"),
    path("customers/<int:customer>/people/<int:id>", team.member, name="member"),
    path("customers/<int:customer>/invitations/<int:id>/withdraw", team.withdraw, name="withdraw"),
    path("customers/<int:customer>/links", sharing.links, name="links"),
    path("customers/<int:customer>/links/<int:id>/revoke", sharing.revoke, name="revoke-link"),
]
if settings.OIDC_URL:
    from allauth.socialaccount.providers.openid_connect import views as oidc

    urlpatterns += [
        path("login/<provider_id>/", oidc.login, name="openid_connect_login"),
        path("login/<provider_id>/callback", oidc.callback, name="openid_connect_callback"),
    ]
