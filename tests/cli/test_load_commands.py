from scheduler.client import Client

HOSTS = "id,cpus,memory_mib,cpu_ratio,overcommit\nh1,32,64GiB,2,Measured\n"


def test_page_of_a_measured_host_shows_staleness_inputs_and_result(run, shared_service):
    run("apply", "-", stdin=HOSTS)
    shared_service.call("PUT", "/v1/workloads/vm", {"host": "h1", "cpus": 32})
    assert "No load report." in run("hosts", "h1").out

    with Client(shared_service.url) as client:
        assert client.report_load({"h1": [{"id": "vm", "cpus": 8}]}) == {"accepted": 1, "ignored": []}

    page = run("hosts", "h1")
    assert "stale" not in page.out
    assert [row for row in (["used", "8", "0"], ["x", "ratio", "1.875", "1"]) if row not in page.rows] == []
