import grpc
import pytest

from scheduler.agent.resources.pod_resources import SERVICE, PodResourcesLister
from scheduler.agent.resources.pods import read_pod
from scheduler.agent.resources.sockets import Caller, serving
from scheduler.agent.resources.wire import pod_resources_pb2 as wire
from tests.support.numa_node import ForeignPlugin, container, machine_of, numa_node, pod, simple

MIB = 2**20
GPU = wire.ContainerDevices(resource_name="gpu", device_ids=["a"], topology={"nodes": [{"ID": 1}]})


def ask(node, method, kubelet_socket=None):
    lister = PodResourcesLister(lambda: list(map(read_pod, node.pods.values())), node.registry, kubelet_socket)
    request = wire.ListPodResourcesRequest() if method == "List" else wire.AllocatableResourcesRequest()
    socket = node.directories.pod_resources_socket
    with serving(socket, {SERVICE: lister}), Caller(socket, SERVICE) as caller:
        return caller.start(method, request).result()


def by_node(quantities):
    return {each.node: each.resource_value for each in quantities}


def test_list_has_each_app_containers_share_of_each_node_though_one_plugin_fails(node):
    containers = container("main", 2, "768Mi"), container("side", 1, "256Mi")
    pins = [(0, "0-1", 512), (1, "4", 512)]
    node.run(pod("p", *containers, init=[container("init")], pins=pins, labels={"a": "b"}))
    node.run(simple("daemon", 1, ownerReferences=[{"kind": "DaemonSet"}]), simple("shared", "250m"))
    with node.registered(ForeignPlugin()):
        listed, daemon, shared = ask(node, "List").pod_resources

    assert (listed.namespace, listed.name, listed.labels) == ("default", "p", {"a": "b"})
    assert {
        (each.name, resource.resource_name): (
            resource.aggregated_quantity,
            by_node(resource.topology_aware_quantity_list),
        )
        for each in listed.containers
        for resource in each.resources
    } == {
        ("main", "cpu"): (2, {0: 2}),
        ("main", "memory"): (768 * MIB, {0: 512 * MIB, 1: 256 * MIB}),
        ("side", "cpu"): (1, {1: 1}),
        ("side", "memory"): (256 * MIB, {0: 0, 1: 256 * MIB}),
    }
    assert (daemon.containers[0].resources, shared.containers[0].resources[0].aggregated_quantity) == ([], 0.25)


def test_allocatable_is_the_capacity_less_reserved_cpus_and_huge_pages(start_node):
    node = start_node(reserved_cpu_set="0", machine=machine_of(numa_node(0, huge_pages={2**20: 1}), numa_node(1)))

    cpu, memory = ask(node, "GetAllocatableResources").resources

    assert (cpu.aggregated_capacity_quantity, by_node(cpu.topology_aware_allocatable_quantity_list)) == (
        8,
        {0: 3, 1: 4},
    )
    assert (memory.aggregated_capacity_quantity, memory.aggregated_allocatable_quantity) == (16384 * MIB, 15360 * MIB)


def test_devices_are_copied_from_the_kubelet_and_never_left_out_in_silence(node, root):
    class Kubelet:
        def list(self, _):
            containers = [{"name": "main", "devices": [GPU]}]
            return wire.ListPodResourcesResponse(
                pod_resources=[{"namespace": "default", "name": "p", "containers": containers}]
            )

        def get_allocatable_resources(self, _):
            return wire.AllocatableResourcesResponse(devices=[GPU])

    node.run(simple("p"), simple("other"))
    with serving(socket := root / "kubelet.sock", {SERVICE: Kubelet()}):
        assert [each.containers[0].devices for each in ask(node, "List", socket).pod_resources] == [[GPU], []]
        assert ask(node, "GetAllocatableResources", socket).devices == [GPU]

    with pytest.raises(grpc.RpcError, match="the kubelet does not tell its devices"):
        ask(node, "List", socket)
