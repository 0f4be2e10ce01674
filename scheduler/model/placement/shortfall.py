"""Why a host was turned away, as data. The words come last, in `scheduler.engine.explain.messages`."""

from typing import Annotated, Literal

from scheduler.model.fields import Spec
from scheduler.model.inventory.numa import NodeRoom
from scheduler.model.load import Measurement
from scheduler.model.record import Record
from scheduler.model.values.units import Amount

Unit = Literal["cpus", "mib", "devices", "count"]


class Usage(Record, frozen=True, kw_only=True):
    """One resource of one host: total = (physical - reserved) * ratio; free = total - held - used - pending."""

    total: Annotated[Amount, Spec("(physical - reserved) * ratio")]
    ratio: Amount
    reserved: Amount
    held: Amount
    used: Amount
    pending: Amount
    free: Annotated[Amount, Spec("total - held - used - pending")]


class Shortfall(Record, frozen=True, kw_only=True):
    """A shortage if it has `wanted` and `free`; otherwise a mismatch, which freeing capacity would not fix."""

    rule: str
    subject: Annotated[str | None, Spec("The tag, label, group, quota, storage or network concerned.")] = None
    detail: Annotated[str | None, Spec("Of a shortage, what is counted. Of a mismatch, what is wrong.")] = None
    unit: Unit | None = None
    wanted: Annotated[Amount | None, Spec("Absent for a mismatch.")] = None
    free: Annotated[Amount | None, Spec("total - held - used - pending")] = None
    total: Annotated[Amount | None, Spec("(physical - reserved) * ratio")] = None
    ratio: Amount | None = None
    reserved: Amount | None = None
    held: Amount | None = None
    held_for_devices: Annotated[Amount | None, Spec("The part of `held` that workloads with devices may have.")] = None
    used: Amount | None = None
    pending: Amount | None = None
    measured_free: Annotated[int | None, Spec("Set where a storage's measured use is the limit.")] = None
    nodes: Annotated[tuple[NodeRoom, ...], Spec("Under the rule `numa`, the free capacity of each node.")] = ()
    load: Annotated[Measurement | None, Spec("Set where the ratio follows load.")] = None


class Reason(Record, frozen=True, kw_only=True):
    rule: str
    hosts: int
    short: Annotated[int, Spec("How many of them lack only quantity.")]


class NearMiss(Record, frozen=True, kw_only=True):
    host: str
    shortfalls: tuple[Shortfall, ...]
