"""Lists of hosts, storages and networks, with their free capacity."""

from collections.abc import Mapping

from scheduler.engine.explain.names import item_names
from scheduler.engine.explain.ratio_inputs import stale_load_note
from scheduler.engine.views.failure_headroom import FailureHeadroom, failure_headroom_of
from scheduler.engine.views.host_detail import HostDetail, host_detail_of
from scheduler.engine.views.listing import FilterChoices, check_device_model, filter_choices, ordered, select_hosts
from scheduler.engine.views.overview import Overview, overview_of
from scheduler.engine.views.usage import ItemUsage, item_usages
from scheduler.inventory.capacity_reservations import usages
from scheduler.inventory.references import check_filters
from scheduler.ledger.snapshot import Snapshot
from scheduler.model.errors import NotFoundError
from scheduler.model.inventory.objects import HostFilter, HostOrder
from scheduler.model.page import Page, Window
from scheduler.model.placement.booking import noun_of
from scheduler.store.queries import bookings, events


class CandidateManager:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.rule_settings = snapshot.rule_settings

    def list_hosts(
        self, wanted: HostFilter, window: Window, order: HostOrder = "id", *, bare_metal_last: bool = False
    ) -> Page[ItemUsage]:
        with self._snapshot.view() as (transaction, fleet):
            check_filters(fleet, zone=wanted.zone, storage=wanted.storage, network=wanted.network, tag=wanted.tag)
            check_device_model(fleet, wanted.device_model)
            rows = ordered(fleet, select_hosts(fleet, wanted, bare_metal_last=bare_metal_last), order)
            return events.dated(transaction, Page(item_usages(fleet, "hosts", rows[window.span].tolist()), len(rows)))

    def check_host_filter(self, id: str) -> None:
        with self._snapshot.view(with_overdue=True) as (_, fleet):
            check_filters(fleet, host=id)

    def overview(self) -> Overview:
        with self._snapshot.view() as (_, fleet):
            return overview_of(fleet)

    def losses(self, domain: str) -> FailureHeadroom:
        with self._snapshot.view() as (transaction, fleet):
            return failure_headroom_of(fleet, domain, bookings.with_standbys(transaction))

    def filter_choices(self) -> FilterChoices:
        with self._snapshot.view(with_overdue=True) as (_, fleet):
            return filter_choices(fleet)

    def names(self, collection: str) -> Mapping[str, str]:
        """What each of its objects is called, by id."""
        with self._snapshot.view(with_overdue=True) as (_, fleet):
            return fleet.tables[collection].derived(item_names)

    def stale_load_note(self) -> str | None:
        with self._snapshot.view() as (_, fleet):
            return stale_load_note(fleet)

    def host_detail(self, id: str) -> HostDetail:
        with self._snapshot.view() as (transaction, fleet):
            if (row := fleet.hosts.find(id)) is None:
                raise NotFoundError("host", id, fleet.hosts.ids)
            return host_detail_of(fleet, row, bookings.present(transaction, bookings.on_hosts(transaction, [id])))

    def list_items(self, collection: str, window: Window) -> Page[ItemUsage]:
        with self._snapshot.view() as (transaction, fleet):
            rows = range(len(fleet.tables[collection]))
            return events.dated(transaction, Page(usages(fleet, collection, list(rows[window.span])), len(rows)))

    def get_item(self, collection: str, id: str) -> ItemUsage:
        with self._snapshot.view() as (_, fleet):
            row = fleet.tables[collection].find(id)
            if row is None:
                raise NotFoundError(noun_of(collection), id, fleet.tables[collection].ids)
            return usages(fleet, collection, [row])[0]
