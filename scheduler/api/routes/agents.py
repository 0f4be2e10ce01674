"""A host's agent reports and reads its bookings, and an operator detaches it."""

from typing import Any

from scheduler.api.access import caller
from scheduler.api.routing import Routes
from scheduler.api.schemas.agents import AgentReportSchema
from scheduler.api.schemas.derive import schema_of
from scheduler.api.schemas.replies import AgentReceiptReply, HostGpusReply
from scheduler.inventory.agents import AgentManager
from scheduler.inventory.host_devices import HostDevices
from scheduler.model.inventory.agent import HostReport, HostsChoices
from scheduler.model.record import as_document

routes = Routes("Agents")


@routes.add(
    "PUT /v1/hosts/<id>/agent",
    "Report a host's hardware, and that it is alive",
    need="report",
    body=AgentReportSchema(),
    example={"cpus": 64, "memory_mib": 262144, "arch": "x86_64"},
    replies={200: AgentReceiptReply},
    conflicts=("host_taken",),
)
def report(agents: AgentManager, id: str, body: HostReport) -> dict[str, Any]:
    caller().require_host(id)
    host = agents.report(id, body)
    return {"source": host.source, "offline_after_seconds": agents.offline_after_seconds}


@routes.add(
    "GET /v1/hosts/<id>/agent/devices",
    "A host's GPUs, and the shares of them that its agent is to deliver",
    need="report",
    replies={200: HostGpusReply},
)
def booked_devices(host_devices: HostDevices, id: str) -> dict[str, Any]:
    caller().require_host(id)
    booked = host_devices.read(id)
    return {"gpus": as_document(booked.gpus), "shares": booked.shares}


@routes.add(
    "POST /v1/hosts/<id>/agent/devices",
    "Report the whole GPUs that a host itself gave its workloads",
    need="report",
    body=schema_of(HostsChoices)(),
    example={"workloads": [{"id": "vm1", "devices": ["gpu1"]}]},
    replies={204: None},
)
def correct_devices(host_devices: HostDevices, id: str, body: HostsChoices) -> None:
    caller().require_host(id)
    host_devices.correct(id, body)


@routes.add(
    "DELETE /v1/hosts/<id>/agent", "Keep a host, and stop expecting reports from its agent", replies={204: None}
)
def detach(agents: AgentManager, id: str) -> None:
    agents.detach(id)
