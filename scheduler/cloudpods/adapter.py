"""Puts the adapter's parts together, for one worker."""

from scheduler.api.access import Verifier
from scheduler.cloudpods import migration_targets, sessions
from scheduler.cloudpods.device_swaps import swap_taken_devices
from scheduler.cloudpods.half_made import keep_parts_not_yet_made
from scheduler.cloudpods.keystone import InvalidTokenError, Keystone
from scheduler.cloudpods.region import RegionSource
from scheduler.cloudpods.routes import cloudpods_blueprint
from scheduler.cloudpods.scheduling import Scheduling
from scheduler.cloudpods.upkeep import Upkeep, after_reading
from scheduler.cloudpods.vetting import Vetter
from scheduler.managers.follower import Follower
from scheduler.managers.poller import Poller
from scheduler.managers.scheduler import SchedulerManager
from scheduler.model.caller import Caller
from scheduler.settings import CloudpodsSettings

_REVOCATION_SECONDS = 300


class CloudpodsAdapter:
    """The routes are always there. Keystone and the region's inventory come with `auth_url`."""

    def __init__(self, manager: SchedulerManager, settings: CloudpodsSettings) -> None:
        self.verifiers: list[Verifier] = []
        keystone = Keystone(settings) if settings.auth_url else None
        follower = self._connect(manager, settings, keystone) if keystone else None
        scheduling = Scheduling(manager, Vetter(keystone, manager.candidates) if keystone else None)
        manager.completed.on_reports += [
            keep_parts_not_yet_made,
            migration_targets.release_reached,
            sessions.hear_of,
            swap_taken_devices,
        ]
        self.blueprint = cloudpods_blueprint(manager, scheduling, Upkeep(manager, follower))

    def _connect(self, manager: SchedulerManager, settings: CloudpodsSettings, keystone: Keystone) -> Follower | None:
        def verify(token: str) -> Caller | None:
            try:
                who = keystone.verify(token)
            except InvalidTokenError:
                return None
            name = f"keystone:{who.user}"[:200]
            return Caller(name, "admin" if who.is_system_admin else "tenant", who.project, who.domain)

        self.verifiers.append(verify)
        manager.every(_REVOCATION_SECONDS, "cloudpods-revocations", keystone.evict_revoked)
        if not settings.sync:
            return None
        region = RegionSource(settings, keystone)
        return manager.follow(Poller(region, manager.database, manager.writer, manager.data, after_reading))
