"""`SchedulerManager` and the six managers that it composes. They own the transactions."""
