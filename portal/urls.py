from django.conf import settings
from django.contrib import admin
from django.contrib.auth import views as auth
from django.urls import include, path

from portal import views
from portal.operations import views as operations
from reports import api

admin.autodiscover()
admin.site.site_header = admin.site.site_title = "Daybook admin"
admin.site.index_title = "Customers, vhosts and logs"

urlpatterns = [
    path("", include("reports.urls")),
    path("login", auth.LoginView.as_view(template_name="account/login.html"), name="login"),
    path("logout", auth.LogoutView.as_view(), name="logout"),
    path("password", views.PasswordChange.as_view(), name="password"),
    path("operations", operations.overview, name="operations"),
    path("operations/retry/<int:id>", operations.retry, name="retry-run"),
    path("operations/accept/<int:id>", operations.gap, name="gap"),
    path("metrics", operations.metrics, name="metrics"),
    path("api/v1/", api.urls()),
    path("admin/", admin.site.urls),
    path("healthz", views.health, name="health"),
]
if not settings.INTAKE_PORT:
    urlpatterns.append(path("", include("ingest.feeds.urls")))
