"""An example region, generated from a fixed seed and filled by the real engine. `advance` keeps it in use."""

import random
from contextlib import suppress
from functools import partial

from scheduler.api.schemas.inventory import InventorySchema
from scheduler.api.schemas.placements import PlacementRequestSchema
from scheduler.api.schemas.usage import SamplesSchema
from scheduler.demo.queue import renew_reservation, replace_finished_jobs, start_queue
from scheduler.demo.region import inventory
from scheduler.demo.requests import repeat_refusals, requests
from scheduler.demo.rollout import drive_rollout, start_rollout
from scheduler.demo.usage import report_load, samples
from scheduler.managers.scheduler import SchedulerManager
from scheduler.model.errors import ConflictError, InvalidError, NotFoundError

# A load report goes stale in three minutes.
ADVANCE_SECONDS = 60


def load_demo(manager: SchedulerManager) -> None:
    """Through the API's schemas, so that the demo holds nothing that a caller could not have sent."""
    manager.data.apply(InventorySchema().load(inventory()))
    manager.usage.record(SamplesSchema().load({"samples": list(samples(random.Random(7)))})["samples"])
    schema = PlacementRequestSchema()
    for request in requests(random.Random(7)):
        manager.tasks.place(schema.load(request))
    start_queue(manager)
    start_rollout(manager)
    report_load(manager)


def keep_advancing(manager: SchedulerManager) -> None:
    manager.every(ADVANCE_SECONDS, "demo", partial(advance, manager))


def advance(manager: SchedulerManager) -> None:
    """Does what the region's users, its rollout's driver and its hosts' agents would have done by now.

    Every worker runs this. Each part reads what is due from the ledger, and is safe to repeat.
    """
    for part in (replace_finished_jobs, renew_reservation, repeat_refusals, drive_rollout, report_load):
        # Another worker was first, or the user has changed what this part needs. The user's change stands.
        with suppress(ConflictError, InvalidError, NotFoundError):
            part(manager)
