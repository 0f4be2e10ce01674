"""Where a waiting request stands, and why."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from scheduler.engine.explain.messages import why_refused
from scheduler.engine.fleet import Fleet
from scheduler.engine.policies import Policies
from scheduler.model.event import some_of
from scheduler.model.placement.decision import Refusal
from scheduler.model.placement.queue import Queued, SetAside
from scheduler.model.placement.shortfall import Reason
from scheduler.model.values.times import tell_time
from scheduler.model.values.units import plural
from scheduler.queueing.admission import trial_of
from scheduler.queueing.order import Order
from scheduler.queueing.shares import Share, share_of

_AHEAD_NAMED = 5
_MOST_TRIALS = 20


class Standing(NamedTuple):
    queued: Queued
    position: int
    """From 1."""
    estimated_start_ms: int | None
    refusal: Refusal | None
    """Why it does not fit now. None if it does, or if it was not tried because many are listed at once."""
    ahead: Sequence[str]
    """The first few of the `ahead_count` requests that are ahead of it in its line."""
    ahead_count: int
    set_aside: SetAside | None
    share: Share
    is_over_limit: bool
    is_guaranteed: bool
    share_at_turn: float
    paused_until_ms: int | None = None
    """After a restore of the ledger."""

    @property
    def reasons(self) -> Sequence[Reason]:
        found = {each.rule: each for each in (self.refusal.reasons if self.refusal else ())}
        # The engine stops at the first workload that finds no host, which may be before the quota is used up.
        quota = {"quota": found.pop("quota", Reason(rule="quota", hosts=0, short=0))} if self.is_over_limit else {}
        return [*quota.values(), *found.values()]


def standings(
    fleet: Fleet, order: Order, positions: Sequence[int], starts: Sequence[int | None], policies: Policies
) -> list[Standing]:
    refusals, found = dict[bytes, Refusal | None](), []
    for position, start_ms in zip(positions, starts, strict=True):
        queued = order.queue[row := int(order.rows[position])]
        request, earlier = queued.request, order.rows[:position]
        set_aside, ahead = fleet.set_asides.get(queued.id), earlier[order.lines[earlier] == order.lines[row]]
        key = msgspec.json.encode((replace(request, id="", queue_seconds=1), set_aside))
        if key not in refusals and len(refusals) < _MOST_TRIALS and (trial := trial_of(fleet, request, policies)):
            refusals[key] = trial[0].decision.refusal
            fleet.apply(change.reversed() for change in trial[0].changes)
        ahead = ahead[:0] if set_aside or order.is_over_limit[row] else ahead[~order.is_over_limit[ahead]]
        found.append(
            Standing(
                queued=queued,
                position=position + 1,
                estimated_start_ms=start_ms,
                refusal=refusals.get(key),
                ahead=[order.queue.ids[each] for each in ahead[:_AHEAD_NAMED].tolist()],
                ahead_count=len(ahead),
                set_aside=set_aside,
                share=share_of(fleet, request.project),
                is_over_limit=bool(order.is_over_limit[row]),
                is_guaranteed=bool(order.is_guaranteed[row]),
                share_at_turn=float(order.shares[row]),
            )
        )
    return found


def tell_wait(standing: Standing) -> str:
    """One line."""
    if standing.paused_until_ms:
        until = tell_time(standing.paused_until_ms)
        return f"The ledger was restored, so it waits until {until} for the inventory to be brought up to date."
    if standing.is_over_limit:
        return f"Project {standing.share.project} is at the limit of its quota, so others go ahead."
    if standing.ahead_count:
        more = standing.ahead_count - len(standing.ahead)
        named = some_of([*standing.ahead, *[""] * more])
        return f"{plural(standing.ahead_count, 'request')} ahead of it: {named}."
    return why_refused(standing.refusal) if standing.refusal else "Nobody is ahead of it, and the next round tries it."


def tell_standing(standing: Standing) -> list[str]:
    """The arithmetic of its position and its start."""
    queued, share, set_aside = standing.queued, standing.share, standing.set_aside
    project, weight = f"Project {share.project}" if share.project else "Work without a project", share.terms.weight
    use = f"{share.dominant:.1%} of all {share.dominant_resource}, its dominant resource"
    lines = [
        f"{queued.id} is number {standing.position:,} in the queue, and waits until {tell_time(queued.expires_at_ms)}.",
        f"  priority: {queued.priority}",
        f"  fair share: {project} has {use if share.dominant else 'nothing running'}.",
    ]
    if standing.is_guaranteed:
        lines.append("    This request is within its guarantee, so it goes before those that borrow.")
    else:
        lines += [f"    {share.borrowed:.1%} is above its guarantee."] * bool(np.isfinite(share.terms.guaranteed).any())
        lines.append(
            f"    By this request's turn, with up to half of it, it borrows {standing.share_at_turn * weight:.1%}. "
            f"Divided by its weight of {weight:g}, that is {standing.share_at_turn:.1%}. The lowest goes first."
        )
    lines += [f"  age: queued at {tell_time(queued.queued_at_ms)}", f"It waits for: {tell_wait(standing)}"]
    if set_aside:
        lines.append(
            f"It is the head of its line, and capacity is set aside for it, now on {some_of(set_aside.hosts)}."
        )
    elif standing.ahead_count and standing.refusal:
        lines.append(f"It cannot go ahead of them: {why_refused(standing.refusal)}")
    if not standing.estimated_start_ms:
        return [*lines, "Its start is unknown: it depends on work without run_seconds, or on more than capacity."]
    ground = "enough will have ended for it to fit" if set_aside else "those ahead will have left enough in sum"
    return [*lines, f"Estimated start: {tell_time(standing.estimated_start_ms)}, when {ground}, if run times hold."]
