import pytest

from tests.support.builders import GIB, disk, gpu, gpus, host, storage, vm, zones


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({}, ["b", "Tokyo c", "a"]),
        ({"search": "TOKYO"}, ["Tokyo c"]),
        ({"search": "t4"}, ["b"]),
        ({"search": "rack=r7"}, ["Tokyo c"]),
        ({"search": "fast t4"}, ["b"]),
        ({"type": "baremetal"}, ["a"]),
        ({"zone": "north"}, ["b"]),
        ({"state": "unavailable"}, ["Tokyo c"]),
        ({"order": "free_cpus"}, ["Tokyo c", "a", "b"]),
    ],
)
def test_list_is_searched_filtered_and_ordered(api, visitor, query, expected):
    api.apply(
        host("a", 16, type="baremetal", tags=["fast"]),
        host("b", 8, zone="north", tags=["fast"], devices=gpus(1)),
        host("c", 32, name="Tokyo", labels={"rack": "r7"}, enabled=False),
        zones=zones("north"),
    )

    assert visitor.open("/console/candidates", **query).column() == expected


def test_next_and_previous_keep_the_filters(api, visitor):
    api.apply(*(host(f"h{number:03}", zone=f"z{number % 2}") for number in range(120)), zones=zones("z0", "z1"))
    first = visitor.open("/console/candidates", zone="z0")

    second = visitor.open(first.link("Next"))

    assert first.column() + second.column() == [f"h{number:03}" for number in range(0, 120, 2)]
    assert visitor.open(second.link("Previous")).column() == first.column()


def test_arithmetic_leads_from_the_hardware_to_what_is_free(api, visitor):
    api.apply(host("h", 16, 64 * GIB, reserved_cpus=2, cpu_ratio=2, reserved_memory_mib=4 * GIB, held_cpus=1))
    api.place(vm(cpus=4, memory_mib=8 * GIB), confirm=True)
    api.place(vm(cpus=0.25, memory_mib=2 * GIB))

    rows = visitor.open("/console/candidates/h").rows("arithmetic")

    assert [row[1] for row in rows if row] == ["16", "2", "2", "28", "1", "4", "0.25", "22.75"]
    assert [row[2] for row in rows if row] == ["64 GiB", "4 GiB", "1", "60 GiB", "0", "8 GiB", "2 GiB", "50 GiB"]


def test_workloads_of_a_host_are_every_claim_on_it(api, visitor):
    running = [vm(id=id, host=on, cpus=1) for id, on in [("comes", "b"), ("goes", "a"), ("grows", "a")]]
    api.apply(host("a"), host("b"), workloads=running)
    api.place({"move": "comes"}, {"move": "goes"})
    api.place({"resize": "grows", "cpus": 3})
    api.place(vm(id="twin", cpus=8, standby=True))

    rows = visitor.open("/console/candidates/a").rows("workloads")

    usage = api.usage("a", "cpus")
    assert [row[1].split(" from")[0].split(" to")[0].split(" expires")[0] for row in rows[:4]] == [
        "moving here",
        "moving away",
        "confirmed",
        "growth",
    ]
    assert sum(float(row[2]) for row in rows) == usage["used"] + usage["pending"] == 13


def test_host_shows_its_devices_numa_nodes_storages_and_load(api, visitor):
    nodes = [{"id": 0, "cpus": "0-3", "memory_mib": 8 * GIB}, {"id": 1, "cpus": "4-7", "memory_mib": 8 * GIB}]
    machine = host("h", 8, 16 * GIB, numa_nodes=nodes, devices=gpus(1, shared=True, numa_node=1), storages=["s"])
    api.apply(machine, storages=[storage("s")])
    pinned = vm(id="w", cpus=2, memory_mib=GIB, numa_policy="single-numa-node")
    api.place(pinned | {"devices": [gpu(share=0.25)], "disks": [disk(30)]}, confirm=True)
    api.post("/v1/hosts/h/load", {"workloads": [{"id": "w", "cpus": 1.5, "memory_mib": 512}]})

    page = visitor.open("/console/candidates/h")

    assert page.rows("devices") == [["gpu0", "T4 gpu shared", "1", "0.75 of 1"]]
    assert page.rows("numa") == [["0", "0-3", "4", "8 GiB of 8 GiB"], ["1", "4-7", "4-5", "2", "7 GiB of 8 GiB"]]
    assert page.rows("storages")[0][-1] == "70 GiB"
    assert ["In use", "1.5", "512 MiB"] in page.rows("load")


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"search": "A10"}, ["a"]),
        ({"search": "a100"}, ["b"]),
        ({"search": "ssd"}, ["a", "c"]),
        ({"search": "rack=r1"}, ["a", "c"]),
        ({"search": "oky"}, ["Tokyo d"]),
        ({"tag": "ssd"}, ["a", "c"]),
        ({"label": "rack=r1"}, ["a", "c"]),
        ({"label": ["rack=r1", "row"]}, ["c"]),
        ({"device_model": "a10"}, ["a"]),
    ],
)
def test_tag_label_or_model_matches_in_full_on_a_host_or_its_zone(api, visitor, query, expected):
    api.apply(
        host("a", tags=["ssd"], labels={"rack": "r1"}, devices=gpus(1, model="A10")),
        host("b", tags=["no-ssd"], labels={"rack": "r10"}, devices=gpus(1, model="NVIDIA-A100-SXM4")),
        host("c", zone="z", labels={"row": "2"}),
        host("d", name="Tokyo"),
        zones=[{"id": "z", "tags": ["ssd"], "labels": {"rack": "r1"}}],
    )

    assert visitor.open("/console/candidates", **query).column() == expected
    assert api.get("/v1/hosts", query_string=query).json["total"] == len(expected)


def test_misspelt_model_is_named_and_not_an_empty_list(api, visitor):
    api.apply(host("a", devices=gpus(1, model="A100")))

    assert "did you mean 'A100'" in visitor.open("/console/candidates", device_model="A10").alert()


def test_most_free_orders_by_the_figure_that_it_shows(api, visitor):
    api.apply(host("kept", 32, device_held_cpus=28), host("metal", 64, type="baremetal"), host("plain", 8))
    api.place(vm(cpus=1, host_type="baremetal"))

    rows = visitor.open("/console/candidates", order="free_cpus").rows()

    assert [(row[0], row[4]) for row in rows] == [("plain", "8 of 8"), ("kept", "4 of 32"), ("metal", "0 of 64")]


def test_capacity_that_is_held_for_devices_is_explained_on_the_host_and_in_a_refusal(api, visitor):
    limits = {"held_cpus": 1, "device_held_cpus": 8, "device_held_memory_mib": GIB, "storages": ["s"]}
    api.apply(host("h", 16, devices=gpus(1), **limits), storages=[storage("s", device_held_mib=10 * GIB)])
    api.place(vm(cpus=2, devices=[gpu()]))
    api.place(vm(cpus=8), id="r")

    assert "Held includes 6 CPUs and 1 GiB and 10 GiB on s that only" in visitor.open("/console/candidates/h").text()
    assert "held includes 6 CPUs that only workloads with devices" in visitor.open("/console/history/r").text()


def test_occupied_bare_metal_has_nothing_free_on_its_page_or_in_the_api(api, visitor):
    api.apply(host("metal", 64, type="baremetal", devices=gpus(2)))
    api.place(vm(cpus=4, host_type="baremetal"))

    page, usage = visitor.open("/console/candidates/metal"), api.get("/v1/hosts/metal").json["usage"]

    assert ["= Free", "0", "0"] in page.rows("arithmetic")
    assert "takes one workload" in page.text("arithmetic")
    assert (usage["cpus"]["held"], usage["cpus"]["free"], usage["gpus"]["free"]) == (60, 0, 0)
