"""Says what a rollout must plan next, and takes the plan in. The planning itself happens outside the write lock."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby, islice
from operator import attrgetter

from msgspec.structs import asdict, replace

from scheduler.managers.rollouts.progress import Progress
from scheduler.managers.rollouts.steps import without
from scheduler.model.placement.booking import Booking
from scheduler.model.plan import (
    Consolidate,
    Drain,
    DrainPlan,
    MakeRoomPlan,
    MovePlan,
    Plan,
    PlannedMove,
    Rebalance,
    Relocation,
    Stranded,
    Waves,
    WavesPlan,
)
from scheduler.model.rollout import Forecast, QueuedMove, Rollout, RolloutRequest
from scheduler.model.values import limits
from scheduler.plans.drain import unplaced
from scheduler.plans.maintenance import Ties
from scheduler.plans.search.promises import short_without, tell_short
from scheduler.store.queries import bookings, rollouts

_MOST_QUEUED = 2000
_STRANDED_KEPT = 100
_FORECAST_SECONDS = 10
# A busy fleet always has some move left to make, so a rebalance or a consolidation ends after this many plans.
_MOST_PLANS_FINISHED, _MOST_PLANS = 2, 20


def forecast_request(request: RolloutRequest) -> Relocation:
    if request.kind != "maintenance":
        return request.goal
    waves = Waves(**asdict(request.goal), max_hosts_down=request.max_hosts_down, to_the_end=True)
    return waves if request.dry_run else replace(waves, budget_seconds=min(waves.budget_seconds, _FORECAST_SECONDS))


def forecast_of(plan: Plan) -> Forecast:
    assert isinstance(plan, MovePlan | WavesPlan)
    waves, stranded = getattr(plan, "waves", ()), _left(plan)
    return Forecast(
        message=plan.message,
        waves=waves,
        moves=sum(wave.moves for wave in waves) or len(plan.moves),
        copied_mib=sum(wave.copied_mib for wave in waves)
        or sum(each.memory_mib + each.local_disk_mib for each in plan.moves),
        stranded=tuple(stranded[:_STRANDED_KEPT]),
        stuck_hosts=tuple(sorted({each.host for each in stranded}.union(getattr(plan, "needed", ())))),
        warnings=getattr(plan, "warnings", ()),
    )


def next_request(progress: Progress) -> Relocation | None:
    """None while the last plan is still being carried out, or if there is nothing to plan."""
    rollout = progress.rollout
    has_slot = progress.moves_in_flight < rollout.request.max_moves_in_flight
    if rollout.queue or (progress.moves_in_flight and (rollout.is_queue_whole or not has_slot)):
        return None
    goal = replace(rollout.request.goal, failed_moves=rollout.failed_moves)
    if isinstance(goal, Drain):
        goal = replace(goal, hosts=rollout.down, zone=None, labels={})
        if rollout.request.kind == "drain":
            return goal if progress.occupied(rollout.down) else None
        if progress.occupied(rollout.down) or (rollout.todo and not (rollout.down or _not_back(progress))):
            waves = Waves(
                **asdict(goal), others_down=_others_down(progress), max_hosts_down=rollout.request.max_hosts_down
            )
            return replace(waves, hosts=rollout.todo, down=rollout.down, stuck=tuple(rollout.stuck))
        return None
    if isinstance(goal, Rebalance | Consolidate):
        if (
            rollout.plans_finished + _has_finished_a_plan(rollout) >= _MOST_PLANS_FINISHED
            or rollout.plans_made >= _MOST_PLANS
        ):
            return None
        if goal.max_moves is not None:
            goal = replace(goal, max_moves=max(goal.max_moves - rollout.steps_made + rollout.moves_failed, 0))
    return goal


def adopt(progress: Progress, plan: Plan, *, may_act: bool) -> list[str] | None:
    """Returns what is in the way; or None if the plan shows that nothing is left to do."""
    assert isinstance(plan, MovePlan | WavesPlan)
    rollout, obstacles = progress.rollout, _obstacles_in(progress.rollout, plan)
    progress.update(planned_at_ms=progress.now_ms)
    if isinstance(plan, WavesPlan) and not rollout.down:
        tried = {each.host: _tell(rollout, each) for each in reversed(_left(plan))} | plan.needed
        progress.update(stuck={host: why for host, why in rollout.stuck.items() if host not in tried} | tried)
        obstacles = [] if plan.waves else _why_no_wave(progress.rollout, plan, has_tried=bool(tried))
        # The plan takes reserved moves for done, but until then they count on both hosts.
        if plan.waves and (short := short_without(progress.uow.fleet, plan.waves[0].hosts)):
            return [f"Until the reserved moves end, {tell_short(short)} without the next wave's hosts."]
        if not (plan.waves and may_act and _begin_wave(progress, plan.waves[0].hosts)):
            return obstacles
    if may_act and plan.moves:
        queue = tuple(islice(_requests(plan.moves), _MOST_QUEUED))
        finished = rollout.plans_finished + _has_finished_a_plan(rollout)
        is_whole = sum(map(len, queue)) == len(plan.moves) and not plan.stopped_early
        progress.update(
            queue=queue, is_queue_whole=is_whole, plans_made=rollout.plans_made + 1, plans_finished=finished
        )
    elif may_act and progress.moves_in_flight:
        # Planning again is no use until those moves have ended.
        progress.update(is_queue_whole=True)
    if plan.moves and not may_act:
        return []
    is_reached = not (plan.moves or obstacles or isinstance(plan, DrainPlan | WavesPlan))
    return None if is_reached else obstacles


def _why_no_wave(rollout: Rollout, plan: WavesPlan, *, has_tried: bool) -> list[str]:
    """Nothing is in the way yet while hosts are left that the next plan can try."""
    if rollout.stuck and rollout.stuck.keys() >= set(rollout.todo):
        return list(rollout.stuck.values())
    return [] if has_tried else [plan.message]


def waiting_for_hosts(progress: Progress) -> list[str]:
    if progress.rollout.down or not progress.rollout.todo:
        return []
    return [f"{host} has not come back online after its service." for host in _not_back(progress)]


def _not_back(progress: Progress) -> list[str]:
    hosts = map(progress.uow.fleet.hosts.get, progress.rollout.was_online)
    return [host.id for host in hosts if host and not host.is_up]


def _has_finished_a_plan(rollout: Rollout) -> bool:
    return rollout.plans_made > 0 and rollout.is_queue_whole


def _others_down(progress: Progress) -> tuple[str, ...]:
    others = rollouts.unended(progress.uow.transaction, besides=progress.rollout.id)
    return tuple(host for each in others if each.request.kind == "maintenance" for host in each.down)


def _begin_wave(progress: Progress, hosts: Sequence[str]) -> bool:
    """False if the fleet has changed since the plan, so that these hosts may no longer be down together."""
    rollout, fleet, others = progress.rollout, progress.uow.fleet, _others_down(progress)
    held = defaultdict[str, list[Booking]](list)
    for booking in bookings.on_hosts(progress.uow.transaction, [*hosts, *others]):
        for host in booking.hosts:
            held[host].append(booking)
    ties = Ties(fleet, held.__getitem__, others)
    if not (set(rollout.todo).issuperset(hosts) and all(map(ties.admit, hosts))):
        return False
    progress.update(
        todo=without(rollout.todo, set(hosts)),
        stuck={host: why for host, why in rollout.stuck.items() if host not in hosts},
        down=tuple(hosts),
        waves=(*rollout.waves, tuple(hosts)),
        was_online=tuple(host for host in hosts if fleet.hosts.need(host).is_up),
        progressed_at_ms=progress.now_ms,
    )
    progress.announce("wave_started", f"wave {len(rollout.waves) + 1}: {', '.join(hosts)}", hosts=hosts)
    progress.cordon(hosts)
    return True


def _requests(moves: Sequence[PlannedMove]) -> list[tuple[QueuedMove, ...]]:
    def queued(move: PlannedMove) -> QueuedMove:
        places = {"workload": move.workload, "source": move.source, "target": move.target}
        return QueuedMove(**places, is_standby=move.standby, depends_on=move.depends_on)

    return [tuple(map(queued, together)) for _, together in groupby(moves, attrgetter("step"))]


def _left(plan: Plan) -> list[Stranded]:
    return unplaced(getattr(plan, "stranded", ()))


def _tell(rollout: Rollout, stranded: Stranded) -> str:
    failed = rollout.failed_moves.get(stranded.workload, ())
    why = [f"It failed to move to {', '.join(failed)}: resume the rollout to try again."] * bool(failed)
    why += [stranded.message] * (len(failed) < limits.TRIES_PER_MOVE)
    return f"{stranded.workload} cannot leave {stranded.host}. {' '.join(why)}"


def _obstacles_in(rollout: Rollout, plan: MovePlan | WavesPlan) -> list[str]:
    obstacles = [_tell(rollout, each) for each in _left(plan)]
    obstacles += (f"{id} is pending; confirm or release its placement." for id in getattr(plan, "waiting", ()))
    if isinstance(plan, DrainPlan | WavesPlan) and not plan.moves:
        obstacles += (f"{id} has yet to leave: its move is reserved, or it is stopping." for id in plan.leaving)
    if (isinstance(plan, MakeRoomPlan) and not plan.fits_after) or (plan.stopped_early and not plan.moves):
        obstacles.append(plan.message)
    return obstacles
