"""The JSON API. It takes tokens alone, never a browser's session."""

from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from ninja import NinjaAPI, P, Query, QueryEx
from ninja.errors import AuthenticationError
from ninja.security import HttpBearer

from customers import tokens
from customers.access import UnknownVhost, guard
from customers.models import User
from reports import query, report
from reports.renderers.data import as_dict


class TokenAuth(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> User | None:
        return tokens.bearer(token)


api = NinjaAPI(title="Daybook", urls_namespace="api", auth=TokenAuth(), openapi_url=None)


@api.get("/report", url_name="report")
def get_report(
    request: Any,
    vhost: Query[list[str]] = [],  # noqa: B006
    first: QueryEx[str, P(alias="from")] = "",
    last: QueryEx[str, P(alias="to")] = "",
    sections: Query[list[str]] = [],  # noqa: B006
    limit: str = "",
    filter: Query[list[str]] = [],  # noqa: B006
) -> dict[str, Any]:
    grants = guard(request.auth, vhost)
    if any(filter):  # an answer that ignored it would be wrong
        raise query.BadQuery(_("Reports can't be filtered."))
    return as_dict(report.run(query.parse(grants, first, last, sections, limit)))


@api.exception_handler(query.BadQuery)
@api.exception_handler(UnknownVhost)
def refuse(request: HttpRequest, error: Any) -> HttpResponse:
    return api.create_response(request, {"detail": str(error)}, status=404 if isinstance(error, UnknownVhost) else 400)


@api.exception_handler(AuthenticationError)
def ask_for_token(request: HttpRequest, error: Any) -> HttpResponse:
    detail = _("Send a valid token, as “Authorization: Bearer TOKEN”.")
    response = api.create_response(request, {"detail": detail}, status=401)
    response["WWW-Authenticate"] = "Bearer"
    return response


def urls() -> tuple[list[Any], str, str]:
    """Each operation checks its token, so none needs the login that every other view does."""
    patterns, app, namespace = api.urls
    for pattern in patterns:
        if isinstance(pattern, URLPattern):
            pattern.callback = login_not_required(never_cache(pattern.callback))
    return patterns, app, namespace
