"""An example region, generated from a fixed seed and filled by the real engine."""

import random

from scheduler.api.schemas.inventory import InventorySchema
from scheduler.api.schemas.placements import PlacementRequestSchema
from scheduler.api.schemas.usage import SamplesSchema
from scheduler.demo.region import inventory
from scheduler.demo.requests import requests
from scheduler.demo.usage import samples
from scheduler.managers.scheduler import SchedulerManager


def load_demo(manager: SchedulerManager) -> None:
    """Through the API's schemas, so that the demo holds nothing that a caller could not have sent."""
    manager.data.apply(InventorySchema().load(inventory()))
    manager.usage.record(SamplesSchema().load({"samples": list(samples(random.Random(7)))})["samples"])
    schema = PlacementRequestSchema()
    for request in requests(random.Random(7)):
        manager.tasks.place(schema.load(request))
