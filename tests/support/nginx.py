"""A real nginx on loopback, with the configuration that the docs give."""

import re
import socket
import subprocess
from contextlib import contextmanager

import pytest
import trustme

from tests.support import ROOT
from tests.support.service import find_program, free_port
from tests.support.waiting import eventually

REPLICA_HEADER = "x-replica"

# One process, so that the replicas strictly take turns. It calls them from 127.0.0.2, which gunicorn treats as another
# machine: it believes the forwarding headers of 127.0.0.1 alone.
_MAIN = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    access_log off;
    proxy_bind 127.0.0.2;
    add_header %s $upstream_addr always;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    include site.conf;
}
"""


def program():
    return find_program("nginx") or pytest.skip("nginx is absent from the PATH")


@contextmanager
def nginx_before(services, directory):
    """Yields its URL. The authority of its certificate is in `ca.pem` in the directory."""
    authority, port = trustme.CA(), free_port()
    authority.cert_pem.write_to_path(directory / "ca.pem")
    certificate = authority.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(directory / "server.pem")
    certificate.private_key_pem.write_to_path(directory / "server.key")
    [site] = re.findall(r"```nginx\n(.*?)```", (ROOT / "docs/operating/access.md").read_text(), re.DOTALL)
    own = {"listen 443": f"listen 127.0.0.1:{port}", "/etc/scheduler": str(directory)}
    own |= {f"replica-{n}:8897": each.url.removeprefix("http://") for n, each in enumerate(services, 1)}
    for documented, local in own.items():
        assert documented in site
        site = site.replace(documented, local)
    (directory / "site.conf").write_text(site)
    (directory / "nginx.conf").write_text(_MAIN % REPLICA_HEADER)
    process = subprocess.Popen([program(), "-p", directory, "-c", "nginx.conf", "-e", "stderr"])

    def is_listening():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        eventually(is_listening)
        yield f"https://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()
