"""One run: laps of timed requests, and between them, with the clock stopped, the release of what they hold."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field

from scheduler.bench.fleets import Room
from scheduler.bench.load import workers
from scheduler.bench.load.kinds import Plan
from scheduler.bench.load.messages import RELEASE, Message, Messages, new_id
from scheduler.bench.load.report import Report, Tally, figures_of
from scheduler.bench.load.room import Budget
from scheduler.bench.load.wire import Connection, Endpoint, exchange
from scheduler.client import Client, RefusedError
from scheduler.model.errors import SchedulerError
from scheduler.model.units import plural

# Well within a reservation's life, so that none expires under the clock.
_LONGEST_LAP_SECONDS = 600
_RELEASE_TRIES = 3
_RELEASING_CLIENTS = 16


@dataclass(frozen=True)
class Target:
    endpoint: Endpoint
    rooms: Sequence[Room]
    worker_pids: list[int] = field(default_factory=list)


def run_load(
    target: Target,
    plan: Plan,
    stopping: threading.Event | None = None,
    *,
    release: bool = True,
    during: AbstractContextManager[object] | None = None,
) -> Report:
    """`stopping` ends it early, and in good order. Without `release`, what the last lap holds stays held.

    `during` is entered after the warm-up, and left before the final release.
    """
    budget = Budget(plan, target.rooms)
    with ExitStack() as cleanup:
        endpoint = target.endpoint
        client = cleanup.enter_context(Client(endpoint.url, endpoint.token, ca_file=endpoint.ca_file))
        _try_policy(client, plan)
        groups = cleanup.enter_context(_groups(client, budget.group_count, remove=release))
        if target.worker_pids:
            connections, spread = workers.open_evenly(endpoint, plan.clients, target.worker_pids)
        else:
            connections, spread = workers.open_in_burst(endpoint, plan.clients), []
        messages = Messages(endpoint, plan, groups, budget.requests_per_group)
        driver = _Driver(endpoint, plan, budget, messages, connections, stopping or threading.Event())
        cleanup.callback(_close, connections)
        if release:
            cleanup.callback(driver.release_all)
        if plan.warm_up_seconds:
            driver.measure(plan.warm_up_seconds)
        with during or nullcontext():
            measured = driver.measure(plan.seconds)
    tallies, seconds = measured.tallies, measured.seconds
    return Report(
        seconds=round(seconds, 3),
        total=figures_of(list(tallies.values()), seconds),
        kinds={name: figures_of([tallies[name]], seconds) for name in (*plan.mix, RELEASE) if name in tallies},
        pauses=measured.pauses,
        generator_cpu_percent=round(100 * measured.cpu_seconds / seconds, 1) if seconds else 0,
        connections_per_worker=spread,
    )


@dataclass
class _Measured:
    tallies: defaultdict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    sent: int = 0
    seconds: float = 0
    cpu_seconds: float = 0
    pauses: int = 0


class _Driver:
    def __init__(
        self,
        endpoint: Endpoint,
        plan: Plan,
        budget: Budget,
        messages: Messages,
        connections: Sequence[Connection],
        stopping: threading.Event,
    ) -> None:
        self._endpoint, self._plan, self._messages = endpoint, plan, messages
        self._costs, self._connections, self._stopping = budget.costs, connections, stopping
        self._expected = {name: kind.expected for name, kind in plan.kinds.items()} | {RELEASE: "204"}
        self._picks = messages.picks()
        self._next_kind = next(self._picks)
        # Each placement that may hold room, from before it is sent, with its part of the budget.
        self._held: dict[bytes, float] = {}
        self._spent = 0.0

    def measure(self, seconds: float) -> _Measured:
        measured = _Measured()
        while not self._stopping.is_set():
            started, cpu_started = time.perf_counter(), time.thread_time()
            self._lap(measured, started + min(seconds - measured.seconds, _LONGEST_LAP_SECONDS))
            measured.seconds += time.perf_counter() - started
            measured.cpu_seconds += time.thread_time() - cpu_started
            if measured.seconds >= seconds or measured.sent >= self._plan.requests or self._stopping.is_set():
                break
            measured.pauses += bool(self._held)
            self.release_all()
        return measured

    def release_all(self) -> None:
        try:
            for _ in range(_RELEASE_TRIES):
                self._release_once()
            reason = "the service did not release them"
        except SchedulerError as error:
            reason = error.message
        if self._held:
            held, self._held = plural(len(self._held), "placement"), {}
            raise SchedulerError("not_released", f"{reason}; {held} may hold room until expiry, in 30 minutes")
        self._spent = 0
        self._messages.restart_groups()

    def _lap(self, measured: _Measured, deadline: float) -> None:
        plan, held, to_release = self._plan, self._held, list[bytes]()

        def take() -> Message | None:
            if to_release:
                return self._messages.release(to_release.pop())
            name, cost = self._next_kind, self._costs[self._next_kind]
            is_over = measured.sent >= plan.requests or time.perf_counter() >= deadline or self._stopping.is_set()
            # The margin is for the rounding of a long sum.
            if is_over or self._spent + cost > 1 + 1e-9:
                return None
            message, self._next_kind = self._messages.make(name), next(self._picks)
            measured.sent += 1
            if message.placement_id:
                held[message.placement_id] = cost
                self._spent += cost
            return message

        def note(message: Message, outcome: str, seconds: float) -> None:
            tally, id = measured.tallies[message.kind], message.placement_id
            tally.outcomes[outcome] += 1
            if outcome == self._expected[message.kind]:
                tally.seconds.append(seconds)
                tally.workloads += plan.batch if outcome == "201" else 0
            # After a 5xx or no answer, it may have been committed all the same.
            if id and (outcome == "204" or (outcome[0] == "4" and message.kind != RELEASE)):
                self._spent -= held.pop(id)
            elif id and plan.churn and outcome == "201":
                to_release.append(id)

        exchange(self._connections, take, note)

    def _release_once(self) -> None:
        def note(message: Message, outcome: str, _: float) -> None:
            if message.placement_id and outcome in ("204", "404 not_found"):
                del self._held[message.placement_id]

        releases = map(self._messages.release, list(self._held))
        # Releases that arrive together share a commit.
        extra_count = min(_RELEASING_CLIENTS, len(self._held)) - len(self._connections)
        extra = workers.open_in_burst(self._endpoint, extra_count)
        try:
            exchange([*self._connections, *extra], lambda: next(releases, None), note)
        finally:
            _close(extra)


def _try_policy(client: Client, plan: Plan) -> None:
    """A wrong policy or token is one error, not a table of them."""
    if any(not kind.path for kind in plan.kinds.values()):
        try:
            client.place({"id": new_id().decode(), "policy": plan.policy, "dry_run": True, "workloads": [{"cpus": 1}]})
        except RefusedError:
            return


@contextmanager
def _groups(client: Client, count: int, *, remove: bool) -> Iterator[list[str]]:
    ids = [new_id().decode() for _ in range(count)]
    if ids:
        client.apply({"groups": [{"id": id, "policy": "apart", "domain": "host"} for id in ids]})

    def remove_all() -> None:
        for id in ids if remove else ():
            client.delete("groups", id)

    try:
        yield ids
    except BaseException:
        # What ended the run is the error to report.
        with suppress(SchedulerError):
            remove_all()
        raise
    remove_all()


def _close(connections: Sequence[Connection]) -> None:
    for connection in connections:
        connection.socket.close()
