from django.urls import path

from reports.dashboard import views

urlpatterns = [
    path("", views.dashboard, name="dashboard"),
    path("list/<name>", views.full_list, name="list"),
    path("parts/card/<name>", views.card, name="card"),
    path("parts/sites", views.sites, name="sites"),
    path("parts/arrived", views.arrived, name="arrived"),
]
