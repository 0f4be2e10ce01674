"""What has been asked for, as `pack` remembers it."""

from scheduler.model.inventory import Item
from scheduler.model.parts import DeviceRequest
from scheduler.model.record import Record
from scheduler.model.units import Amount

MIX_ID = "mix"


class Ask(Record, frozen=True, kw_only=True):
    """One size of workload with devices."""

    cpus: Amount
    memory_mib: int
    device: DeviceRequest


Asks = tuple[tuple[Ask, int], ...]
"""Each with its weight."""


class Recent(Record, frozen=True, kw_only=True):
    """The requests since the last epoch. No decision reads them, so they stay out of the change log."""

    requests: int = 0
    asks: Asks = ()


class Mix(Item, frozen=True, kw_only=True):
    """What to keep room for. It changes at epochs, through the change log."""

    id: str = MIX_ID
    requests: int = 0
    asks: Asks = ()
