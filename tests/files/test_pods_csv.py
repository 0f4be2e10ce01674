import pytest

from scheduler.files.pods_csv import parse_pods
from scheduler.files.text import TextFile
from scheduler.model.errors import InvalidError
from scheduler.model.parts import DeviceRequest
from scheduler.model.request import WorkloadRequest


def pod(gpu_cells):
    text = f"name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,qos\np,1500,64,{gpu_cells},LS"
    return parse_pods(TextFile("pods.csv", text))[0]


def test_pod_without_gpus_asks_for_cores_and_memory_only():
    assert pod("0,0,") == WorkloadRequest(id="p", cpus=1.5, memory_mib=64)


def test_less_than_a_thousand_milli_is_a_share_of_one_gpu():
    assert pod("1,460,").devices == (DeviceRequest(type="gpu", share=0.46),)


def test_gpu_spec_gives_the_models():
    assert pod("2,1000,T4|V100|T4").devices == (DeviceRequest(type="gpu", count=2, models=("T4", "V100")),)


@pytest.mark.parametrize("cells", ["0,500,", "1,0,", "2,500,", "1,1500,"])
def test_gpu_milli_must_agree_with_num_gpu(cells):
    with pytest.raises(InvalidError, match="line 2: gpu_milli: "):
        pod(cells)
