"""What staff say of gaps: that the logs are lost, or that the server or vhost was out of service."""

from collections import defaultdict
from copy import copy
from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from ingest import locks
from ingest.gaps import origins
from ingest.gaps.coverage import DAY, MINUTE, Series
from ingest.gaps.spans import FOREVER, Span, subtract_spans
from ingest.models.servers import Explanation, Gap, Origin

LONGEST_NOTE = 200


def span_of(gap: Gap) -> Span:
    return Span(gap.start, gap.end or FOREVER)


def explain_gap(gap: Gap, *, note: str = "", out_of_service: bool = False) -> None:
    """Replace what staff have said of a gap. With neither a note nor `out_of_service`, it is open again."""
    note = " ".join(note.replace("\0", "").split())[:LONGEST_NOTE]
    with locks.ledger():
        _withdraw(gap)
        if note or out_of_service:
            said = Explanation(origin=gap.origin, vhost=gap.vhost, note=note, out_of_service=out_of_service)
            said.start, said.end = span_of(gap)
            if gap.end is None:
                # The wait for tonight's file has begun already. Accepting an older loss must not cover that one too.
                until = timezone.now() - (timedelta() if out_of_service else DAY)
                said.end, said.ongoing = max(gap.start + MINUTE, until), True
            said.save()
        Gap.objects.filter(pk=gap.pk).update(note=note, out_of_service=out_of_service)
        origins.mark_changed(Origin.objects.filter(pk=gap.origin_id), gap.last_line or gap.start)


def _withdraw(gap: Gap) -> None:
    """Take back what was said of this gap's time, and keep what the same words said of other times."""
    span = span_of(gap)
    overlapping = Q(start__lt=span.end, end__gt=span.start)
    for said in gap.origin.explanations.filter(overlapping, vhost=gap.vhost):
        for part in subtract_spans(Span(said.start, said.end), [span]):
            rest = copy(said)
            rest.pk, rest.start, rest.end = None, part.start, part.end
            rest.ongoing = said.ongoing and part.end == said.end
            rest.save()
        said.delete()


class Explanations:
    """All that staff have said of one origin and its vhosts."""

    def __init__(self, origin: Origin) -> None:
        self._by_vhost: dict[int | None, list[Explanation]] = defaultdict(list)
        for said in origin.explanations.order_by("start"):
            self._by_vhost[said.vhost_id].append(said)

    def apply_to(self, gap: Gap) -> list[Gap]:
        """Cut a gap into the parts that are explained and those that are not."""
        whole = span_of(gap)
        parts = []
        explained: list[Span] = []
        for said in self._by_vhost[gap.vhost_id]:
            for span in subtract_spans(_reach_within(said, whole), explained):
                explained.append(span)
                parts.append(_part_of(gap, span, said.note, said.out_of_service))
        for span in subtract_spans(whole, explained):
            if span.length >= gap.graze or span == whole:
                parts.append(_part_of(gap, span, "", False))
        return [part for part in parts if span_of(part).length]

    def has_ended(self, vhost_id: int, silence: Span) -> bool:
        """Whether staff have said that a vhost is out of service from its last line on."""
        return any(
            said.out_of_service and said.ongoing and silence.start < said.end and said.start < silence.end
            for said in self._by_vhost[vhost_id]
        )

    def times_out_of_service(self, whole: Series) -> list[Span]:
        """Return when the origin itself was out of service, so that none of its vhosts owes a log."""
        idle = [said for said in self._by_vhost[None] if said.out_of_service]
        return [_reach_within(said, pause) for said in idle for pause in whole.pauses()]


def _reach_within(said: Explanation, silence: Span) -> Span:
    """Return the part of a silence that an explanation holds for."""
    if said.ongoing and silence.start < said.end:
        return silence.within(Span(said.start, FOREVER))
    return silence.within(Span(said.start, said.end))


def _part_of(gap: Gap, span: Span, note: str, out_of_service: bool) -> Gap:
    part = copy(gap)
    part.start, part.end = span.start, None if span.end == FOREVER else span.end
    part.note, part.out_of_service = note, out_of_service
    return part
