"""Putting the parts together, for one run or as a service."""

import signal
import sqlite3
import threading
import time
from contextlib import ExitStack

from .config import Config, Destination
from .folders import Folder
from .following import Follower
from .posting import Poster
from .relay import Listener
from .sending import Courier, Nobody, Receiver
from .spool import Spool
from .state import State
from .streams import Places
from .trouble import cause, complain, printable, say

_LONGEST_REST = 5


class Shipper:
    def __init__(self, config: Config, state: State, cap: int | None = None) -> None:
        self.config, self.state = config, state
        self.is_new = True
        places = Places(state, [each.key for each in config.destinations])
        self.follower, self.spool = Follower(config, state, places), Spool(config, state, places)
        self.couriers = [
            Courier(each, self._receiver(each), [self.follower, self.spool], places, cap)
            for each in config.destinations
        ]

    def once(self) -> int:
        self.follower.scan()
        self.spool.tidy()
        threads = [threading.Thread(target=courier.once, daemon=True) for courier in self.couriers]
        for thread in threads:
            thread.start()
        for thread, courier in zip(threads, self.couriers, strict=True):
            thread.join()
            lines = "1 line" if courier.lines == 1 else f"{courier.lines:,} lines"
            result = f"{'would send' if self.state.dry else 'sent'} {lines} ({courier.bytes:,} bytes)"
            rest = f"; {waiting:,} bytes wait" if (waiting := courier.waiting()) else ""
            print(f"{printable(courier.destination.to)}: {result}{rest}", flush=True)
        return int(self.follower.failed or any(courier.failed for courier in self.couriers))

    def serve(self) -> int:
        """Until SIGTERM or Ctrl-C. Work in flight is simply dropped: it is safe to stop at any moment."""
        stop = threading.Event()
        with ExitStack() as stack:
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
            try:
                self._start(stack, stop)
                while True:
                    time.sleep(self._look())
            except KeyboardInterrupt:
                return 0

    def _start(self, stack: ExitStack, stop: threading.Event) -> None:
        if relay := self.config.relay:
            listener = stack.enter_context(Listener(relay, self.spool, self._wake))
            threading.Thread(target=listener.serve_forever, args=[0.2], daemon=True).start()
            stack.callback(listener.shutdown)
            say(f"relaying from {relay.host}:{listener.server_address[1]}")
        for courier in self.couriers:
            thread = threading.Thread(target=courier.keep_on, args=[stop], daemon=True)
            thread.start()
            stack.callback(thread.join, 1)
        stack.callback(self._wake)
        stack.callback(stop.set)
        say(f"sending to {', '.join(each.to for each in self.config.destinations)}")

    def _look(self) -> float:
        """Returns how long to rest, which is longer where there are thousands of files to look at."""
        started = time.thread_time()
        try:
            if self.follower.scan(patient=not self.is_new):
                self._wake()
            self.is_new = False
            self.spool.tidy()
        except sqlite3.Error as error:
            complain(f"can't write to {self.config.state}, so nothing new is sent: {cause(error)}")
        spent = time.thread_time() - started
        return self.config.interval * min(_LONGEST_REST, max(1, spent * 50))

    def _wake(self) -> None:
        for courier in self.couriers:
            courier.wake.set()

    def _receiver(self, destination: Destination) -> Receiver:
        receiver = Folder(destination.to, self.state) if destination.is_folder else Poster(destination)
        return Nobody() if self.state.dry else receiver
