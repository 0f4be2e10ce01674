"""APScheduler, made to keep its intervals when this machine's clock jumps."""

from datetime import UTC, datetime, timedelta

from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger

_LONGEST_WAIT_SECONDS = 1.0


class Every(BaseTrigger):  # type: ignore[misc]
    """Counts from now. APScheduler's own trigger would list each run that a jump of days has passed over."""

    def __init__(self, seconds: float) -> None:
        self.interval = timedelta(seconds=seconds)

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        return now + self.interval


class JobScheduler(BackgroundScheduler):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(timezone=UTC, job_defaults={"coalesce": True, "misfire_grace_time": None})

    def _process_jobs(self) -> float:
        """Runs what is due, and returns how long to wait. After the clock went back, nothing would be due for long."""
        for job in self._jobstores["default"].get_all_jobs():
            if job.next_run_time and job.next_run_time > (now := datetime.now(UTC)) + job.trigger.interval:
                job.modify(next_run_time=now)
        wait_seconds: float | None = super()._process_jobs()
        return _LONGEST_WAIT_SECONDS if wait_seconds is None else min(wait_seconds, _LONGEST_WAIT_SECONDS)
