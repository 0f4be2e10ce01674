from tests.support.usage import sample


def test_table_and_json_show_request_recommendation_samples_and_the_total(run, shared_service):
    asked = {"request_cpus": 4, "request_memory_mib": 2048, "copies": 3}
    samples = [sample(cpus=0.99, memory_mib=950, **asked), sample(container="proxy", cpus=0.05, throttled_share=0.9)]
    assert shared_service.call("POST", "/v1/usage", {"samples": samples}).status == 200

    table, document = run("recommend"), run("recommend", "--json", "--order", "cpus", "--limit", 1).json

    assert [" ".join(row) for row in table.rows[1:]] == [
        "shop/web/app 3 4 1 2 GiB 954 MiB 1 - 8.4 CPUs and 2,710 MiB",
        "shop/web/proxy - - 0.077 - - 1 cpu 1 -",
    ]
    assert (
        "In all, 8.4 CPUs and 2,710 MiB could be won back, with a buffer of 20% kept.\nThat leaves out 1 " in table.err
    )
    assert (len(document["items"]), document["total"], document["reclaimable_cpus"]) == (1, 2, 8.4)
    assert run("recommend", "--namespace", "none") == (0, "", "No containers found.\n")
