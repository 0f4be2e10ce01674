"""Two replicas under gunicorn on one PostgreSQL, behind nginx, which ends the TLS and calls them in turn."""

from contextlib import ExitStack
from types import SimpleNamespace
from urllib.parse import urljoin

import pytest
import urllib3
from playwright.sync_api import expect

from tests.console.test_in_browser import browser  # noqa: F401
from tests.support import nginx
from tests.support.builders import host
from tests.support.databases import Postgres
from tests.support.service import Service

TOKEN = "secret-1"


@pytest.fixture(scope="module")
def site(server_of, tmp_path_factory):
    nginx.program()
    directory = tmp_path_factory.mktemp("proxy")
    (directory / "s.toml").write_text(f'[[auth.tokens]]\nname = "night-shift"\ntoken = "{TOKEN}"\nrole = "admin"')
    flags = ("--database", server_of(Postgres.kind).ledger(), "--config", directory / "s.toml", "--workers", 1)
    with ExitStack() as running:
        replicas = [running.enter_context(Service(*flags)) for _ in range(2)]
        url = running.enter_context(nginx.nginx_before(replicas, directory))
        http = running.enter_context(urllib3.PoolManager(retries=False, ca_certs=directory / "ca.pem"))

        def call(method, path, **options):
            return http.request(method, url + path, **options)

        assert (
            call("PATCH", "/v1/inventory", json={"hosts": [host("h1")]}, headers={"X-Auth-Token": TOKEN}).status == 200
        )
        yield SimpleNamespace(url=url, call=call)


@pytest.fixture
def tab(site, browser):  # noqa: F811
    """It loads nothing but pages, so that each page comes from the other replica."""
    with browser.new_context(base_url=site.url, ignore_https_errors=True, java_script_enabled=False) as context:
        context.route("**/static/**", lambda route: route.abort())
        yield context.new_page()


def post_form(tab, button):
    """Returns the replica that took the form."""
    with tab.expect_navigation(), tab.expect_response(lambda reply: reply.request.method == "POST") as posted:
        button.press("Enter")
    assert posted.value.status == 303
    return posted.value.headers[nginx.REPLICA_HEADER]


def test_session_begun_on_one_replica_works_on_the_other_and_signing_out_ends_it_on_both(site, tab):
    asked_by = tab.goto("/console/what-if?cpus=2").headers[nginx.REPLICA_HEADER]
    assert [(each["secure"], each["httpOnly"]) for each in tab.context.cookies()] == [(True, True)]
    tab.get_by_label("Token").fill(TOKEN)
    signed_in_on = post_form(tab, tab.get_by_label("Token"))
    expect(tab).to_have_url(f"{site.url}/console/what-if?cpus=2")

    form_from = tab.reload().headers[nginx.REPLICA_HEADER]
    tab.get_by_label("Memory").fill("1 GiB")
    tried_on = post_form(tab, tab.get_by_label("Memory"))

    assert asked_by == tried_on != signed_in_on == form_from
    assert tab.url.startswith(f"{site.url}/console/history/")
    expect(tab.locator("main")).to_contain_text("would go to h1")
    expect(tab.locator("main")).to_contain_text("asked by night-shift")
    cookies = tab.context.cookies()
    assert [(each["secure"], each["httpOnly"]) for each in cookies] == [(True, True)] * 2

    def statuses_by_replica():
        copied = {"Cookie": "; ".join(f"{each['name']}={each['value']}" for each in cookies)}
        replies = [site.call("GET", "/", headers=copied) for _ in range(2)]
        return {each.headers[nginx.REPLICA_HEADER]: each.status for each in replies}

    assert statuses_by_replica() == {asked_by: 200, signed_in_on: 200}
    post_form(tab, tab.get_by_role("button", name="Sign out"))
    expect(tab).to_have_url(f"{site.url}/")
    assert statuses_by_replica() == {asked_by: 401, signed_in_on: 401}


def test_browser_that_sends_only_its_origin_may_post_from_the_proxy_s_port_alone(site):
    cookie = site.call("GET", "/").headers["Set-Cookie"].partition(";")[0]
    form = {"csrf": cookie.partition("=")[2], "token": TOKEN}

    def status_from(origin):
        return site.call("POST", "/console/sign-in", fields=form, headers={"Cookie": cookie, "Origin": origin}).status

    assert [status_from(site.url), status_from("https://127.0.0.1")] == [303, 403]


@pytest.mark.parametrize("path", ["/console", "/console/history?id=web"])
def test_no_redirect_leaves_https_or_the_proxy_s_port(site, path):
    reply = site.call("GET", path, headers={"X-Auth-Token": TOKEN})

    assert reply.status == 303
    assert urljoin(site.url, reply.headers["Location"]).startswith(f"{site.url}/")


def test_inventory_beyond_the_proxy_s_default_limit_of_1_mib_is_taken(site):
    headers = {"X-Auth-Token": TOKEN, "Content-Type": "application/json"}

    assert site.call("PATCH", "/v1/inventory", body='{"hosts": []}' + " " * 2**21, headers=headers).status == 200
