"""The openb trace's CSV of pods."""

from scheduler.files.row import Row
from scheduler.files.table import find_header, read_rows
from scheduler.files.text import TextFile
from scheduler.model import limits
from scheduler.model.parts import DeviceRequest
from scheduler.model.request import WorkloadRequest
from scheduler.model.units import from_milli

_REQUIRED = ("name", "cpu_milli", "memory_mib")
_UNUSED = ("qos", "pod_phase", "creation_time", "deletion_time", "scheduled_time")
_COLUMNS = (*_REQUIRED, "num_gpu", "gpu_milli", "gpu_spec", *_UNUSED)


def parse_pods(file: TextFile) -> list[WorkloadRequest]:
    header = find_header(file, _COLUMNS)
    if not header:
        raise file.error("has no header row that names columns such as name, cpu_milli and memory_mib")
    return [
        WorkloadRequest(
            id=row.text("name"),
            cpus=from_milli(row.whole("cpu_milli", limits.CPUS * 1000)),
            memory_mib=row.mib("memory_mib"),
            devices=_gpus(row),
        )
        for row in read_rows(file, header, known=_COLUMNS, required=_REQUIRED)
    ]


def _gpus(row: Row) -> tuple[DeviceRequest, ...]:
    count = row.whole("num_gpu", limits.DEVICES_PER_HOST) if "num_gpu" in row.cells else 0
    milli = row.whole("gpu_milli", 1000) if "gpu_milli" in row.cells else None
    if not count:
        if milli:
            raise row.error("gpu_milli", f"is {milli}, but num_gpu asks for no GPU")
        return ()
    models = tuple(row.names("gpu_spec")) if "gpu_spec" in row.cells else ()
    if milli is None or milli == 1000:
        return (DeviceRequest(type="gpu", count=count, models=models),)
    if count > 1 or not milli:
        raise row.error("gpu_milli", f"must be {'1000' if count > 1 else 'above 0'} when num_gpu is {count}")
    return (DeviceRequest(type="gpu", share=from_milli(milli), models=models),)
