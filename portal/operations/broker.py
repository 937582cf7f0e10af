"""Whether the message broker answers. Without it, workers are not told to look for work."""

import time
from functools import lru_cache

from django.conf import settings

SECONDS_KNOWN = 10


def answers() -> bool:
    """Try to connect to the broker."""
    # These take long to import, and most commands never ask.
    import redis
    from kombu import Connection, exceptions

    patience = {"socket_connect_timeout": 1, "socket_timeout": 1}
    options = settings.CELERY_BROKER_TRANSPORT_OPTIONS or patience
    try:
        with Connection(settings.CELERY_BROKER_URL, transport_options=options) as broker:
            broker.ensure_connection(max_retries=0)
    except (exceptions.OperationalError, redis.RedisError, OSError):
        return False
    return True


def is_away() -> bool:
    """Tell whether the broker fails to answer, as found within the last few seconds."""
    if settings.EMBEDDED_BROKER:  # it runs only beside a worker, and is started again at once
        return False
    return not _ask_once_in(time.monotonic() // SECONDS_KNOWN)


@lru_cache(1)
def _ask_once_in(period: float) -> bool:
    """Ask whether the broker answers. `period` only keys the cache, so that the answer expires."""
    return answers()
