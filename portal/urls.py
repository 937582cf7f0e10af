from django.conf import settings
from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView

from portal import views
from portal.operations import views as operations
from portal.setup import views as setup
from reports import api

admin.autodiscover()
admin.site.site_header = admin.site.site_title = f"{settings.FIRM_NAME} admin"
admin.site.index_title = "Customers, vhosts and logs"
for model in [model for model in admin.site._registry if model.__module__.startswith("allauth.")]:
    admin.site.unregister(model)  # their pages would show the secrets of second factors

urlpatterns = [
    path("", include("reports.urls")),
    path("", include("customers.accounts.urls")),
    path("setup", setup.guide, name="setup"),
    path("setup/import", setup.import_customers, name="import"),
    path("operations", operations.overview, name="operations"),
    path("operations/retry/<int:id>", operations.retry, name="retry-run"),
    path("operations/accept/<int:id>", operations.gap, name="gap"),
    path("metrics", operations.metrics, name="metrics"),
    path("api/v1/", api.urls()),
    path("admin/login/", RedirectView.as_view(pattern_name="admin:index"), name="admin-login"),  # it has no throttle
    path("admin/", admin.site.urls),
    path("healthz", views.health, name="health"),
    path("logo", views.logo, name="logo"),
]
if not settings.INTAKE_PORT:
    urlpatterns.append(path("", include("ingest.collect.feeds.urls")))

handler400, handler403, handler500 = views.bad_request, views.refused, views.failed
