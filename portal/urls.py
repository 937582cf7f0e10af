from django.contrib import admin
from django.contrib.auth import views as auth
from django.urls import include, path

from portal import views
from reports import api

admin.autodiscover()
admin.site.site_header = admin.site.site_title = "Daybook admin"
admin.site.index_title = "Customers, vhosts and logs"

urlpatterns = [
    path("", include("reports.urls")),
    path("login", auth.LoginView.as_view(template_name="account/login.html"), name="login"),
    path("logout", auth.LogoutView.as_view(), name="logout"),
    path("password", views.PasswordChange.as_view(), name="password"),
    path("api/v1/", api.urls()),
    path("admin/", admin.site.urls),
    path("healthz", views.health, name="health"),
]
