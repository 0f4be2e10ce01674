import gzip
import io
import re

import pytest
import sqlalchemy as sa

from scheduler.managers import sessions
from scheduler.store import tables
from scheduler.store.backup import back_up
from scheduler.store.transaction import read
from tests.support.api import Api, Clock
from tests.support.builders import host
from tests.support.cloudpods import Cloudpods
from tests.support.databases import KINDS
from tests.support.pages import Page, Visitor

ROLES = ("reader", "placer", "agent", "admin")
TOKENS = [{"name": f"the-{role}", "token": f"secret-{role}", "role": role} for role in ROLES]
OPEN = {"sign_in", "sign_out", "static_file", "home"}


@pytest.fixture
def guarded(start_replica):
    return start_replica(auth={"tokens": TOKENS})


def signed_in(api, role="reader"):
    visitor = Visitor(api)
    assert visitor.sign_in(f"secret-{role}").status == 200
    return visitor


def cookie_of(visitor):
    return visitor.client.get_cookie("scheduler_session").value


def status_with(cookie, api):
    other = Visitor(api)
    other.client.set_cookie("scheduler_session", cookie)
    return other.open("/").status


@pytest.fixture
def cloud():
    with Cloudpods() as running:
        yield running


def routes_of(api, *, console):
    rules = [rule for rule in api.app.url_map.iter_rules() if rule.endpoint.startswith("console.") == console]
    return [
        (method, re.sub("<[^>]+>", "x", rule.rule))
        for rule in rules
        for method in rule.methods - {"HEAD"}
        if rule.endpoint.removeprefix("console.") not in OPEN
    ]


@pytest.mark.parametrize(("token", "status"), [(None, 401), ("secret-agent", 403)])
def test_every_page_needs_a_reader(guarded, token, status):
    headers = {"X-Auth-Token": token} if token else {}
    routes = routes_of(guarded, console=True)

    replies = [guarded.app.test_client().open(path, method=method, headers=headers) for method, path in routes]

    assert len(routes) > 10
    assert {Page(reply).status for reply in replies} == {status}


def test_session_opens_nothing_but_the_console(guarded):
    client = signed_in(guarded, "admin").client

    opened = {
        path
        for method, path in routes_of(guarded, console=False)
        if client.open(path, method=method).status_code != 401
    }

    assert opened == {"/ping", "/version", "/healthz", "/readyz"}


def test_shared_link_opens_after_signing_in(guarded):
    visitor = Visitor(guarded)
    asked = visitor.open("/console/candidates?search=a+b&order=fullness")

    page = visitor.submit("/console/sign-in", token=" secret-reader\n", next=asked.field("next"))

    assert (asked.status, page.status, page.field("search")) == (401, 200, "a b")


@pytest.mark.parametrize(
    "target", ["//example.org", "/\\example.org", "https://example.org", "/a\r\nX: 1", "/\t/x.org"]
)
def test_signing_in_leads_to_no_other_site(guarded, target):
    assert Visitor(guarded).post("/console/sign-in", token="secret-reader", next=target).location == "/"


@pytest.mark.parametrize(
    ("token", "status", "words"),
    [("secret-wrong", 401, "not valid"), ("", 401, "not valid"), ("secret-agent", 403, "may not read")],
)
def test_token_that_cannot_be_used_is_told_why_and_not_echoed(guarded, token, status, words):
    visitor = Visitor(guarded)

    page = visitor.sign_in(token)

    assert (page.status, visitor.open("/").status) == (status, 401)
    assert words in page.alert()
    assert "secret-" not in page.reply.text


def test_cookie_is_hidden_from_scripts_and_holds_no_token(guarded):
    cookie = signed_in(guarded).client.get_cookie("scheduler_session")

    assert (cookie.http_only, cookie.same_site) == (True, "Lax")
    assert "secret-reader" not in cookie.value


def test_cookie_is_secure_behind_a_proxy_that_ends_tls(guarded):
    reply = Visitor(guarded).post("/console/sign-in", {"Origin": "https://localhost"}, token="secret-reader")

    assert "Secure" in reply.headers["Set-Cookie"]


def test_session_holds_on_another_replica(guarded, start_replica):
    assert status_with(cookie_of(signed_in(guarded)), start_replica(auth={"tokens": TOKENS})) == 200


@pytest.mark.parametrize(("change", "status"), [({"token": "rotated-token"}, 401), ({"role": "agent"}, 403)])
def test_session_follows_its_token_in_the_settings(guarded, start_replica, change, status):
    restarted = start_replica(auth={"tokens": [TOKENS[0] | change]})

    assert status_with(cookie_of(signed_in(guarded)), restarted) == status


def test_ledger_holds_neither_the_token_nor_the_cookie_and_a_backup_no_session(guarded):
    cookie = cookie_of(signed_in(guarded))
    with read(guarded.manager.database) as transaction:
        row = transaction.execute(sa.select(tables.console_sessions)).one()
    back_up(guarded.manager.database, backup := io.BytesIO())

    assert ("secret-reader" in str(row), cookie in str(row), status_with(row.id, guarded)) == (False, False, 401)
    assert row.id.encode() not in gzip.decompress(backup.getvalue())


@pytest.mark.parametrize(("hours", "status"), [(11.9, 200), (12.1, 401)])
def test_session_lasts_twelve_hours(guarded, hours, status):
    visitor = signed_in(guarded)
    guarded.clock.advance(hours * 3600)

    assert visitor.open("/").status == status


def test_signing_in_drops_expired_sessions_and_the_caller_s_oldest_beyond_the_limit(guarded, monkeypatch):
    monkeypatch.setattr(sessions, "_MAX_SESSIONS_PER_CALLER", 2)
    signed_in(guarded, "placer")
    guarded.clock.advance(12 * 3600)
    cookies = []
    for role in ("admin", "reader", "reader", "reader"):
        guarded.clock.advance(1)
        cookies.append(cookie_of(signed_in(guarded, role)))

    assert [status_with(cookie, guarded) for cookie in cookies] == [200, 401, 200, 200]
    assert guarded.rows_in(tables.console_sessions) == 3


def test_signing_out_ends_that_session_and_its_copies_on_every_replica(guarded, start_replica):
    visitor, colleague, other = signed_in(guarded), signed_in(guarded), start_replica(auth={"tokens": TOKENS})
    copy = cookie_of(visitor)

    assert visitor.submit("/console/sign-out").status == 401
    assert (status_with(copy, guarded), status_with(copy, other), colleague.open("/").status) == (401, 401, 200)


def test_signing_in_again_ends_the_session_that_it_replaces(guarded):
    visitor = signed_in(guarded)
    replaced = cookie_of(visitor)

    visitor.sign_in("secret-admin")

    assert (status_with(replaced, guarded), visitor.open("/").status) == (401, 200)


def test_signing_out_works_when_the_csrf_cookie_is_gone(guarded):
    visitor = signed_in(guarded)
    copy, csrf = cookie_of(visitor), visitor.open("/").field("csrf")
    visitor.client.delete_cookie("scheduler_csrf")

    reply = visitor.client.post("/console/sign-out", data={"csrf": csrf})

    assert (reply.status_code, status_with(copy, guarded)) == (303, 401)


@pytest.mark.parametrize("headers", [{"Sec-Fetch-Site": "same-site"}, {"Origin": "http://localhost:3000"}])
def test_another_site_cannot_sign_out_and_the_page_says_so(guarded, headers):
    visitor = signed_in(guarded)

    page = Page(visitor.post("/console/sign-out", headers))

    assert (page.status, "not signed out" in page.alert(), visitor.open("/").status) == (403, True, 200)


def test_session_ends_when_keystone_revokes_its_token(cloud, start_replica):
    api, token = start_replica(cloudpods=cloud.settings | {"sync": False}), cloud.keystone.issue_admin()
    visitor = Visitor(api)
    assert visitor.sign_in(token).status == 200

    cloud.keystone.revoke(token)
    api.manager._jobs.get_job("cloudpods-revocations").args[1]()

    assert visitor.open("/").status == 401


def test_stranger_is_not_told_why_keystone_fails_but_the_log_is(cloud, start_replica, caplog):
    api = start_replica(cloudpods=cloud.settings | {"sync": False, "password": "outdated"})

    page = Visitor(api).sign_in("mistyped")
    replies = [page.reply, *(api.get(path, headers={"X-Auth-Token": "mistyped"}) for path in ("/", "/v1/hosts"))]

    assert [(each.status_code, "Keystone" in each.text) for each in replies] == [(503, False)] * 3
    assert f"Keystone refused the login of {cloud.settings['username']!r}" in caplog.text


def test_dry_run_is_recorded_under_the_name_of_the_token(guarded):
    assert "asked by the-reader" in signed_in(guarded).submit("/console/what-if", cpus="1").text()


@pytest.mark.parametrize(
    ("headers", "fields"),
    [
        ({}, {"csrf": ""}),
        ({}, {"csrf": "0" * 32}),
        ({}, {"csrf": "é"}),
        ({"Sec-Fetch-Site": "cross-site"}, {}),
        ({"Sec-Fetch-Site": "same-site"}, {}),
        ({"Origin": "http://localhost:3000"}, {}),
        ({"Origin": "null"}, {}),
    ],
)
@pytest.mark.parametrize("path", ["what-if", "history/x/again", "sign-in"])
def test_form_that_another_site_could_have_sent_does_nothing(guarded, path, headers, fields):
    reply = signed_in(guarded).post(f"/console/{path}", headers, cpus="1", token="secret-admin", **fields)

    assert (reply.status_code, guarded.rows_in(tables.decisions)) == (403, 0)
    assert "scheduler_session" not in str(reply.headers)


@pytest.mark.parametrize(("use", "status"), [("document", 200), ("image", 403), ("iframe", 403), ("empty", 403)])
def test_another_site_may_link_to_a_page_and_not_load_it(visitor, use, status):
    headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": use}

    assert visitor.client.get("/console/what-if/failover?domain=host", headers=headers).status_code == status


def test_request_as_json_holds_nothing_even_for_an_admin(guarded):
    guarded.headers = {"X-Auth-Token": "secret-admin"}
    guarded.apply(host("h1"))
    request = '{"id": "mine", "dry_run": false, "confirm": true, "workloads": [{"memory_mib": 1024}]}'

    page = signed_in(guarded, "admin").submit("/console/what-if", json=request)

    assert "would go to h1" in page.text()
    assert (guarded.ids("/v1/workloads"), guarded.get("/v1/history/mine").status_code) == ([], 404)


def test_stranger_is_not_told_why_the_ledger_is_away():
    with KINDS["postgresql"]() as server:
        api = Api(server.ledger(), Clock(), auth={"tokens": TOKENS})
        try:
            visitor = Visitor(api)
            visitor.client.set_cookie("scheduler_session", "x")
            server.stop()

            page, sign_out = visitor.open("/"), Page(visitor.client.post("/console/sign-out"))
        finally:
            api.manager.stop()

    assert (page.status, page.alert()) == (503, "The ledger cannot be used, so a session cannot be checked.")
    assert sign_out.alert() == "The ledger cannot be used, so you were not signed out; try again."
