"""Knowing which log each file holds, through renames, copies and compression.

A log's id and the fingerprint of all that may be sent of it are durable before any destination hears of them.
So after a crash no other content can take over offsets that a receiver has already seen.
"""

import json
import os
import secrets
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from .config import Config, Input
from .content import Changed, Content, Fingerprint, Incomplete, Unreadable
from .finding import Found, Search, Why, unrotated
from .reading import FileReader, FileStream, Holder
from .state import Change, State
from .streams import Places, Stream
from .trouble import cause, complain, printable
from .watching import list_watched
from .wire import LONGEST, Part, Watched

FORGET_SECONDS = 14 * 86400
# An unterminated last line is sent when its file has been quiet so long.
ROTATED_QUIET_SECONDS = 300
LIVE_QUIET_SECONDS = 86400
_TICK_SECONDS = 0.02  # a file can change twice within it and keep its times
_WATCH_SECONDS = 60
_SAMPLE = 1 << 16
_UNSYNCED_SECONDS = 120  # by then the kernel has written a file out


@dataclass(slots=True)
class Log:
    id: str
    fingerprint: Fingerprint
    path: str
    server: str  # never changes, as receivers count per server and log
    vhost: str
    vhost_outranks: bool
    pattern: str
    history: bool  # rotated before its pattern was first used, and not named by it: known so as to be left alone
    born: int
    cuts: tuple[int, ...] = ()
    short_since: float = 0  # since when no file holds all of it

    def may_be_named(self, server: str, vhost: str) -> bool:
        """Equal content under a second name is a second log."""
        return all(a == b or not a or not b for a, b in ((self.server, server), (self.vhost, vhost)))

    def record(self) -> str:
        return json.dumps([getattr(self, name) for name in self.__slots__])


class Follower:
    def __init__(self, config: Config, state: State, places: Places) -> None:
        self.config, self.state, self.places = config, state, places
        self.streams: dict[str, Stream] = {}
        self.failed = False
        self.own_folders = tuple(f"{os.path.realpath(folder)}/" for folder in config.own_folders)
        self.inputs = {input.pattern: input for input in reversed(config.inputs)}
        self.patterns = {os.fsdecode(pattern) for (pattern,) in state.each("SELECT pattern FROM patterns")}
        self.logs: dict[str, Log] = {}
        self.alike: defaultdict[str, list[Log]] = defaultdict(list)
        self.files: dict[str, Holder] = {}
        self.holders: defaultdict[str, list[str]] = defaultdict(list)
        self.found: dict[str, Found] = {}
        self.unsaved_logs: set[str] = set()
        self.unsaved_files: set[str] = set()
        for (record,) in state.each("SELECT record FROM logs"):
            id, fingerprint, *rest = json.loads(record)
            self._add(Log(id, Fingerprint(*fingerprint), *rest))
        for (record,) in state.each("SELECT record FROM files"):
            holder = Holder(*json.loads(record))
            self._hold(holder.inode, holder)
        self.unsaved_files.clear()
        self.unsaved_logs.clear()
        self.unpublished = set(self.logs)
        self.tidy_at = 0.0
        self.is_troubled = False  # the latest look met a file that it could not read
        self._watched: list[Watched] = []
        self._watched_at = 0.0

    def reader(self) -> FileReader:
        return FileReader()

    def release(self, keys: list[str]) -> None:
        """Files are only ever read."""

    def watched(self) -> list[Watched]:
        return self._watched

    def scan(self, patient: bool = False) -> bool:
        """Says whether anything has changed. If `patient`, an archive that turns up waits until it stops growing."""
        now, changed = time.time(), []
        self.is_troubled = False
        moving = self._search()
        for inode in self.files.keys() - self.found.keys():
            self._hold(inode, None)
        for inode, found in self.found.items():
            holder = self.files.get(inode)
            if holder and holder.path != found.path:
                self._hold(inode, holder._replace(path=found.path))
            if not holder or self._is_touched(holder, found, now):
                changed.append(found)
        # A copy is judged by its original, so what is followed, named or longer goes first.
        changed.sort(key=lambda found: (found.inode not in self.files, found.why, -found.size))
        for found in changed:
            try:
                with Content(found.path, found.inode) as content:
                    if not (patient and content.packed and found.inode in moving):
                        history = found.why is Why.ROTATED and found.input.pattern not in self.patterns
                        self._hold(found.inode, self._examine(found, content, now, history))
            except (Changed, FileNotFoundError):
                continue
            except Unreadable as error:
                self._pass_over(found, error, now)
            except OSError as error:
                self._fail(f"can't read {found.path}: {error.strerror or cause(error)}")
        self._tidy(now)
        has_changed = self._save(now)
        # Lines may lie in a file that can't be read, so the server can't be called quiet.
        if self.is_troubled:
            self._watched = []
        elif now - self._watched_at >= _WATCH_SECONDS:
            self._watched, self._watched_at = list_watched(self.found, self.files, now), now
        return has_changed

    def _search(self) -> set[str]:
        """Returns the files that differ from the last time."""
        search, before, moving = Search(self.own_folders, self.files, self._fail), self.found, set()
        self.found = {}
        for input in self.config.inputs:
            any_found = False
            for found in search.find(input):
                any_found |= found.why is not Why.RENAMED
                if (earlier := before.pop(found.inode, None)) == found:
                    found = earlier
                elif found.inode not in self.found:
                    moving.add(found.inode)
                if found.inode not in self.found or found.why < self.found[found.inode].why:
                    self.found[found.inode] = found
            if not any_found:
                complain(f"no file fits {input.pattern} yet")
        return moving

    def _is_touched(self, holder: Holder, found: Found, now: float) -> bool:
        if (holder.size, holder.modified) != (found.size, found.modified) or 0 < holder.due <= now:
            return True
        if holder.changed != found.changed and not holder.packed:  # archives are renamed nightly, and slow to read
            return True
        if found.why is Why.NAMED and holder.log and self.logs[holder.log].history:
            return True
        return (holder.server, holder.vhost) != self._names(found)

    def _names(self, found: Found) -> tuple[str, str]:
        if found.why is Why.RENAMED and (holder := self.files.get(found.inode)):
            return holder.server, holder.vhost
        return found.server or found.input.server, found.vhost or found.input.vhost

    def _bare(self, found: Found, due: float) -> Holder:
        return Holder(found.inode, found.path, found.size, found.modified, found.changed, *self._names(found), due)

    def _examine(self, found: Found, content: Content, now: float, history: bool) -> Holder | None:
        """Of what may be `history`, the beginning is enough to know it again."""
        whole, full = content.fingerprints(_SAMPLE if history else None)
        quiet = ROTATED_QUIET_SECONDS if unrotated(found.path) != found.path else LIVE_QUIET_SECONDS
        written = content.facts.st_mtime
        due = written + quiet if full and not content.packed else 0
        fingerprint = full if full and due <= now and not history else whole
        holder = self._bare(found, now if abs(now - written) < _TICK_SECONDS else due if due > now else 0)
        if not fingerprint:
            return None if found.why is Why.RENAMED else holder
        if self.config.sync and not content.packed and now - written < _UNSYNCED_SECONDS:
            content.sync()
        seals = {each.length: content.seal(each.length) for each in (whole, fingerprint) if each}
        log = self._recognise(holder, content, fingerprint)
        if not content.packed and content.window(fingerprint.length) != fingerprint.tail:
            raise Changed  # or a log that was cut just now would pass for a new one
        if history and log and not log.history:
            return self._examine(found, content, now, history=False)
        if not log and found.why is Why.RENAMED:
            return None
        if not log:
            path = printable(unrotated(found.path))[-LONGEST["path"] :]
            names = holder.server, holder.vhost, bool(found.vhost), found.input.pattern
            self._add(log := Log(secrets.token_hex(16), fingerprint, path, *names, history, found.modified))
        if log.history and found.why is Why.NAMED:
            log.history = False
        if found.why is not Why.RENAMED and holder.vhost:
            log.vhost, log.vhost_outranks = holder.vhost, bool(found.vhost)
        length = fingerprint.length
        if length >= log.fingerprint.length:
            log.fingerprint = fingerprint
        if fingerprint is full and length not in log.cuts:
            if length == log.fingerprint.length:
                log.cuts = (*log.cuts, length)
            else:  # a copy that ends within a line
                length = whole.length if whole else 0
        self.unsaved_logs.add(log.id)
        return holder._replace(log=log.id, length=length, packed=content.packed, seal=seals.get(length, ""))

    def _recognise(self, holder: Holder, content: Content, fingerprint: Fingerprint) -> Log | None:
        """The log that the file continues, or else one of which it is the beginning."""
        before = self.files.get(holder.inode, holder).log
        candidates = [
            log
            for log in self.alike.get(fingerprint.first, ())
            if log.fingerprint.agrees_with(fingerprint)
            and (log.id == before or log.may_be_named(holder.server, holder.vhost))
        ]
        candidates.sort(key=lambda log: (log.id != before, abs(log.fingerprint.length - fingerprint.length)))
        for log in candidates:
            length, tail = log.fingerprint.length, log.fingerprint.tail
            if length == fingerprint.length and tail == fingerprint.tail:
                return log
            if length < fingerprint.length and content.window(length) == tail:
                return log
        longer = (log for log in candidates if log.fingerprint.length > fingerprint.length)
        return next((log for log in longer if self._begins_with(log, fingerprint)), None)

    def _begins_with(self, log: Log, fingerprint: Fingerprint) -> bool:
        for holder in self._holders(log):
            if holder.length >= fingerprint.length:
                try:
                    with holder.open() as content:
                        tail = content.window(fingerprint.length)
                        holder.check(content)
                    return tail == fingerprint.tail
                except (Changed, Unreadable, OSError):
                    continue
        return True  # the original is gone, and the fingerprints agree as far as they go

    def _pass_over(self, found: Found, error: Unreadable, now: float) -> None:
        settled = found.modified / 1e9 + ROTATED_QUIET_SECONDS
        if found.why is not Why.RENAMED and (settled <= now or not isinstance(error, Incomplete)):
            complain(f"{found.path} is left out: {error}")
        holder = self._bare(found, settled if settled > now else 0)._replace(packed=True)
        self._hold(found.inode, None if found.why is Why.RENAMED else holder)

    def _fail(self, message: str) -> None:
        self.failed = self.is_troubled = True
        complain(message)

    def _add(self, log: Log) -> None:
        self.logs[log.id] = log
        self.alike[log.fingerprint.first].append(log)

    def _hold(self, inode: str, holder: Holder | None) -> None:
        if (before := self.files.pop(inode, None)) and before.log:
            self.holders[before.log].remove(inode)
            self.unsaved_logs.add(before.log)
        if holder:
            self.files[inode] = holder
            if holder.log:
                self.holders[holder.log].append(inode)
                self.unsaved_logs.add(holder.log)
        self.unsaved_files.add(inode)

    def _holders(self, log: Log) -> tuple[Holder, ...]:
        holders = (self.files[inode] for inode in self.holders.get(log.id, ()))
        return tuple(sorted(holders, key=lambda holder: (holder.packed, -holder.length)))

    def _tidy(self, now: float) -> None:
        if now < self.tidy_at:
            return
        gone = [
            log
            for log in self.logs.values()
            if 0 < log.short_since < now - FORGET_SECONDS
            and not self.holders.get(log.id)
            and log.id not in self.unsaved_logs
        ]
        self.state.write(("DELETE FROM logs WHERE id = ?", (log.id,)) for log in gone)
        for log in gone:
            self.alike[log.fingerprint.first].remove(log)
            if not self.alike[log.fingerprint.first]:
                del self.alike[log.fingerprint.first]
            del self.logs[log.id]
            self.holders.pop(log.id, None)
            self.streams.pop(log.id, None)
            self.unpublished.discard(log.id)
        self.places.forget([log.id for log in gone])
        self.tidy_at = now + 3600

    def _save(self, now: float) -> bool:
        for log in map(self.logs.__getitem__, self.unsaved_logs):
            is_short = all(holder.length < log.fingerprint.length for holder in self._holders(log))
            log.short_since = (log.short_since or now) if is_short else 0
        patterns = self.inputs.keys() - self.patterns
        self.state.write(self._changes(patterns))
        self.patterns |= patterns
        changed = sorted(map(self.logs.__getitem__, self.unsaved_logs | self.unpublished), key=lambda log: log.born)
        self.unsaved_logs, self.unsaved_files, self.unpublished = set(), set(), set()
        self.streams.update({log.id: self._stream(log) for log in changed if not log.history})
        return bool(changed)

    def _changes(self, patterns: set[str]) -> Iterator[Change]:
        for pattern in patterns:
            yield "REPLACE INTO patterns VALUES (?)", (os.fsencode(pattern),)
        for id in self.unsaved_logs:
            yield "REPLACE INTO logs VALUES (?, ?)", (id, self.logs[id].record())
        for inode in self.unsaved_files:
            if holder := self.files.get(inode):
                yield "REPLACE INTO files VALUES (?, ?)", (inode, json.dumps(holder))
            else:
                yield "DELETE FROM files WHERE inode = ?", (inode,)

    def _stream(self, log: Log) -> FileStream:
        """Labels, format and zone are as the configuration has them now."""
        holders = self._holders(log)
        inputs = (self.found[holder.inode].input for holder in holders)
        input = self.inputs.get(log.pattern) or next(inputs, None) or Input(log.pattern)
        about = Part(
            log.server, log.id, 0, b"", log.path, log.vhost, log.vhost_outranks, input.labels, input.format, input.zone
        )
        available = max((holder.length for holder in holders), default=0)
        return FileStream(log.id, about, log.fingerprint.length, available, log.short_since, holders, tuple(log.cuts))
