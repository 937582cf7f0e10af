from django.urls import path

from ingest.collect.feeds import views

urlpatterns = [
    path("intake/v1/ship", views.ship, name="intake-ship"),
    path("intake/v1/lines", views.lines, name="intake-lines"),
    path("intake/v1/loads/<label>", views.load, name="intake-load"),
    path("intake/v1/daybook-ship", views.shipper, name="shipper"),
]
# These serve where the intake has an address of its own.
handler404, handler500 = views.not_found, views.failed
