from customers.models import Vhost
from ingest.ledger import merge_vhosts
from reports.models import Note
from tests.logs import DAY

MARCH = {"from": "2024-03-01", "to": "2024-03-31"}


def test_staff_pin_a_note_that_the_sites_customer_sees_and_cannot_change(cast, client):
    client.force_login(cast.staff)
    client.post("/notes?vhost=a.example&vhost=b.example", {"day": DAY, "text": "<b>Moved</b>"})
    assert "needs a day" in client.post("/notes?vhost=a.example", {"day": "soon", "text": "x"}, follow=True).text
    removal = f"/notes/{Note.objects.first().pk}/delete?vhost=a.example&vhost=b.example"

    client.force_login(cast.owner)
    response = client.get("/", {"vhost": ["a.example", "b.example"], **MARCH})
    assert {point.key: point.notes for point in response.context["chart"].points if point.notes} == {
        DAY: ["<b>Moved</b>"]
    }
    assert "<b>Moved" not in response.text
    assert client.post("/notes?vhost=a.example", {"day": DAY, "text": "x"}).status_code == 404
    assert client.post(removal).status_code == 404
    Vhost.objects.update(visible_from="2024-03-13")
    assert "Moved" not in client.get("/", {"vhost": "a.example", **MARCH}).text

    client.force_login(cast.staff)
    client.post(removal)
    assert not Note.objects.exists()


def test_notes_follow_a_merge_but_not_to_another_customer(cast):
    a, b, rival = (Vhost.objects.get(name=f"{name}.example") for name in ("a", "b", "rival"))
    Note.objects.bulk_create(Note(vhost=vhost, day=DAY, text=vhost.name) for vhost in (b, rival))
    merge_vhosts.merge([b, rival], a)
    assert dict(Note.objects.values_list("text", "vhost")) == {"b.example": a.pk, "rival.example": None}
