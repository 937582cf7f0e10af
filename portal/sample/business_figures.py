"""The business figures that go with the sample traffic."""

import random
from datetime import UTC, datetime, timedelta

from customers.models import Vhost
from portal.sample import sample_logs
from reports.business import storing
from reports.business.reading import Options


def store_until_yesterday() -> None:
    rows = ["day,vhost,revenue,sign-ups"]
    for rank, name in enumerate(sample_logs.VHOSTS[:3], 1):
        Vhost.objects.get_or_create(name=name)
        for day in (datetime.now(UTC).date() - timedelta(back) for back in range(1, sample_logs.DAYS)):
            rng, size = random.Random(f"{name} {day}"), sample_logs.lines_on(day) / rank
            rows.append(f"{day},{name},{size * rng.uniform(0.003, 0.0045):.2f},{size * rng.uniform(0.001, 0.004):.0f}")
    storing.take("sample", "\n".join(rows).encode(), Options(), preview=False)
