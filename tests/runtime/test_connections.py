"""TLS, and connections that are slow, idle or too large, against real gunicorn."""

import socket
import ssl
import subprocess
from contextlib import ExitStack

import pytest
import trustme
import urllib3

from scheduler.model.values import limits
from tests.support.builders import host
from tests.support.service import COMMAND, Service, clean_environment


def connect(service):
    address = urllib3.util.parse_url(service.url)
    return socket.create_connection((address.host, address.port), timeout=60)


def test_slow_and_idle_connections_starve_nobody_and_are_cut_off(tmp_path):
    beginnings = [
        b"",
        b"GET /ping HT",
        b"POST /v1/placements HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{}",
    ]
    unclosed = b"GET /ping HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
    with Service("--database", tmp_path / "ledger.db", "--workers", 1) as service, ExitStack() as stack:
        slow = [stack.enter_context(connect(service)) for _ in range(400)]
        for connection, beginning in zip(slow, [*beginnings, unclosed] * 100, strict=True):
            connection.sendall(beginning)

        assert service.call("PUT", "/v1/hosts/h1", host("h1")).status == 200
        # The request was answered while the slow connections were still open.
        slow[1].setblocking(False)
        with pytest.raises(BlockingIOError):
            slow[1].recv(1)

        slow[1].settimeout(60)
        assert slow[1].recv(1024) == b""
        assert slow[2].recv(1024).startswith(b"HTTP/1.1 400")
        assert "Traceback" not in service.log()


def test_body_of_unstated_length_is_held_to_the_limit(tmp_path):
    chunks = [b"{}", *[b" " * 2**20] * (limits.REQUEST_BYTES // 2**20)]
    with Service("--database", tmp_path / "ledger.db") as service:
        reply = urllib3.request("POST", f"{service.url}/v1/placements", body=iter(chunks), retries=False)

    assert (reply.status, reply.json()["code"]) == (413, "too_large")


def test_tls_takes_a_known_certificate_or_a_token_and_nothing_else(tmp_path):
    ours, foreign = trustme.CA(), trustme.CA()
    ours.cert_pem.write_to_path(tmp_path / "ca.pem")
    ours.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    (tmp_path / "tokens.toml").write_text('[[tokens]]\nname = "ops"\nrole = "admin"\ntoken = "let-me-in"')
    (tmp_path / "s.toml").write_text(
        '[tls]\ncertificate_file = "server.pem"\nclient_ca_file = "ca.pem"\n'
        '[auth]\ntokens_file = "tokens.toml"\ncertificates = [{name = "monitor", role = "reader"}]'
    )

    def statuses(authority=None, name=None):
        context = ssl.create_default_context(cafile=tmp_path / "ca.pem")
        if authority:
            authority.issue_cert("client.example", common_name=name).configure_cert(context)
        with urllib3.PoolManager(ssl_context=context, retries=False) as pool:
            calls = [("GET", "/v1/inventory"), ("PUT", "/v1/inventory"), ("GET", "/console/candidates")]
            return [pool.request(method, service.url + path).status for method, path in calls]

    with Service("--config", "s.toml", cwd=tmp_path, ca_file=tmp_path / "ca.pem") as service:
        assert (statuses(ours, "monitor"), statuses(ours, "stranger"), statuses()) == (
            [200, 403, 200],
            [401, 401, 401],
            [401, 401, 401],
        )
        with pytest.raises(urllib3.exceptions.HTTPError):
            statuses(foreign, "monitor")
        command = [*COMMAND, "hosts", "--url", service.url]
        token, authority = ["--token", "let-me-in"], ["--ca-file", tmp_path / "ca.pem"]
        trusting, wary, anonymous = (
            subprocess.run([*command, *more], env=clean_environment(), capture_output=True, text=True)
            for more in (token + authority, token, authority)
        )
        assert (trusting.returncode, wary.returncode, len(wary.stderr.splitlines())) == (0, 1, 1)
        assert wary.stderr.endswith("come from the authority in --ca-file\n")
        assert anonymous.stderr == "error: a token is needed; give --token, or set SCHEDULER_TOKEN\n"
        assert "let-me-in" not in service.log()


def test_renewed_certificate_is_used_without_a_restart_and_a_broken_one_is_not(tmp_path):
    old, new, file = trustme.CA(), trustme.CA(), tmp_path / "server.pem"
    old.cert_pem.write_to_path(tmp_path / "ca.pem")
    old.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(file)

    def ping(authority):
        context = ssl.create_default_context()
        authority.configure_trust(context)
        with urllib3.PoolManager(ssl_context=context, retries=False) as pool:
            return pool.request("GET", f"{service.url}/ping").status

    variables = {"SCHEDULER_TLS_CERTIFICATE_FILE": str(file)}
    with Service("--workers", 1, cwd=tmp_path, env=variables, ca_file=tmp_path / "ca.pem") as service:
        file.write_text("half written")
        assert ping(old) == 200
        new.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(file)
        assert ping(new) == 200
