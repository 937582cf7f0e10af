from django.urls import path

from ingest.feeds import views

urlpatterns = [
    path("intake/v1/ship", views.ship, name="intake-ship"),
    path("intake/v1/lines", views.lines, name="intake-lines"),
    path("intake/v1/loads/<label>", views.load, name="intake-load"),
    path("intake/v1/daybook-ship", views.shipper, name="shipper"),
]
