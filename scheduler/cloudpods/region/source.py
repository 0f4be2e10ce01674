"""The region as a source of inventory."""

import time
from collections.abc import Collection

from scheduler.cloudpods import conventions
from scheduler.cloudpods.keystone import Keystone
from scheduler.cloudpods.region.host_refresh import HostRefresher
from scheduler.cloudpods.region.listing import Lister
from scheduler.cloudpods.region.mapping import Mapper
from scheduler.cloudpods.region.mirror import Mirror
from scheduler.cloudpods.region.refresh import Refresher
from scheduler.model.errors import UnavailableError
from scheduler.model.source import Reading, SourceError
from scheduler.settings import CloudpodsSettings


class RegionSource:
    """Readings share the objects that have not changed between them, so do not alter one."""

    def __init__(self, settings: CloudpodsSettings, keystone: Keystone) -> None:
        self.name = conventions.SOURCE
        self.poll_seconds = settings.poll_seconds
        self.full_read_seconds = settings.full_read_seconds
        self._mirror = Mirror()
        lister = Lister(keystone.admin)
        self._refresher = Refresher(self._mirror, lister, settings)
        self._host_refresher = HostRefresher(self._mirror, lister, self._refresher)
        self._mapper = Mapper(self._mirror, settings)
        self._polled_at: float | None = None

    def read(self, *, full: bool, hosts: Collection[str], placed_on: Collection[str] = ()) -> Reading:
        try:
            self._refresh(full, hosts, placed_on)
        except BaseException as error:
            # Half a read may have a guest without its disks, and the next read may be of other hosts.
            for table in self._mirror.tables:
                table.roll_back()
            if isinstance(error, UnavailableError):
                raise SourceError(error.message) from None
            raise
        reading = self._mapper.reading()
        for table in self._mirror.tables:
            table.commit()
        return reading

    def _refresh(self, full: bool, hosts: Collection[str], placed_on: Collection[str]) -> None:
        now = time.monotonic()
        if full or self._polled_at is None:
            self._refresher.everything()
        elif not hosts:
            self._refresher.changes()
        else:
            self._host_refresher.read(hosts, placed_on)
            # Hosts are read at every placement, so the rest waits for its turn.
            if now - self._polled_at < self.poll_seconds:
                return
            self._refresher.changes()
        self._host_refresher.forget()
        self._polled_at = now
