"""Real Chromium against real gunicorn."""

from urllib.parse import quote

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.builders import GIB, gpus, host, vm
from tests.support.service import Service, find_program

SCRIPT = "<script>"
BREAKOUT = "\"'><img src=x onerror=alert(1)>"
PAGES = [
    "/",
    "/console/candidates",
    "/console/candidates/north-general-2",
    "/console/queue",
    "/console/history",
    "/console/history/assembly",
    "/console/history/warehouse?host=north-general-2&policy=pack",
    "/console/history/web-1",
    "/console/activity",
    "/console/rollouts",
    "/console/what-if",
    "/console/what-if/capacity?cpus=4&wait=1",
    "/console/what-if/drain?hosts=north-general-2&wait=1",
    "/console/what-if/rebalance?max_moves=5&wait=1",
    "/console/what-if/failover?domain=zone&wait=1",
    "/console/recommendations",
    "/docs",
]
NAMES_OUT_OF_SIGHT = """[...document.querySelectorAll(".scroll")].filter((table) => {
    table.scrollLeft = table.scrollWidth;
    const name = table.querySelector("tbody th");
    return name && name.getBoundingClientRect().left < table.getBoundingClientRect().left - 1;
}).map((table) => table.ariaLabel)"""


@pytest.fixture(scope="module")
def browser():
    if not (program := find_program("chromium") or find_program("chromium-browser")):
        pytest.skip("chromium is absent from the PATH")
    # The default of 5 s would make these timed tests on a busy machine.
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def open_tab(browser):
    """A tab fails its test if a script breaks, a dialog opens, or anything is blocked or asked of another site."""
    contexts, complaints = [], []

    def start(service, **options):
        contexts.append(browser.new_context(base_url=service.url, **options))
        tab = contexts[-1].new_page()
        tab.on("pageerror", complaints.append)
        tab.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
        tab.on("console", lambda line: "Content Security Policy" in line.text and complaints.append(line.text))
        tab.on("request", lambda request: request.url.startswith(service.url) or complaints.append(request.url))
        return tab

    yield start
    for context in contexts:
        context.close()
    assert complaints == []


def background(tab):
    return tab.evaluate("getComputedStyle(document.body).backgroundColor")


def test_events_are_read_on_a_phone_without_scrolling_sideways(served_demo, open_tab):
    tab = open_tab(served_demo, viewport={"width": 375, "height": 800})

    for path in ("/console/activity", "/console/candidates/north-general-2", "/console/history/warehouse"):
        tab.goto(path)
        table = tab.get_by_role("region", name="Events")
        assert table.evaluate("each => each.scrollWidth <= each.clientWidth"), path


@pytest.mark.parametrize("width", [360, 768, 1280])
def test_every_page_fits_the_window_and_labels_its_fields(served_demo, open_tab, width):
    tab = open_tab(served_demo, viewport={"width": width, "height": 800})

    for path in PAGES:
        assert tab.goto(path).status == 200
        assert tab.evaluate("document.documentElement.scrollWidth") <= width, path
        fields = tab.locator("input:not([type=hidden]), select, textarea")
        assert fields.evaluate_all("all => all.filter(each => !each.labels.length).length") == 0, path
        assert tab.evaluate(NAMES_OUT_OF_SIGHT) == [], path


@pytest.mark.parametrize("name", [SCRIPT, BREAKOUT])
def test_name_that_looks_like_html_stays_text_on_every_page(service, open_tab, name):
    marked = host(name, 8, name=name, zone=name, tags=[name], labels={name: name}, devices=gpus(1, model=name))
    calls = [
        ("PATCH", "/v1/inventory", {"hosts": [marked], "zones": [{"id": name}]}),
        ("POST", "/v1/placements", {"id": name, "confirm": True, "workloads": [vm(id=name, cpus=8, project=name)]}),
        ("POST", "/v1/placements", {"id": f"{name}2", "workloads": [vm(cpus=1, zone=name)]}),
        ("POST", "/v1/usage", {"samples": [{"namespace": name, "workload": name, "container": name, "cpus": 1}]}),
    ]
    assert [service.call(*call).status for call in calls] == [200, 201, 409, 200]
    # Without the policy, so that escaping alone is on trial.
    tab = open_tab(service, bypass_csp=True)

    def follow(link, **options):
        with tab.expect_navigation():
            tab.get_by_role("link", name=link, **options).first.click()
        expect(tab.locator("main")).to_contain_text(name)
        assert tab.locator("main script, main img").count() == 0

    tab.goto("/")
    follow(f"{name}: 100%")
    expect(tab.locator("h1")).to_contain_text(name)
    follow("What if it were drained?")
    expect(tab.get_by_label("Hosts", exact=True)).to_have_value(name)
    for section, item in [("Candidates", name), ("History", name), ("History", f"{name}2"), ("Fleet", name)]:
        follow(section)
        follow(item, exact=True)
    follow("Recommendations")
    follow(f"{name} / {name}")


def test_rollout_s_pages_keep_names_as_text_and_fit_a_phone(service, open_tab):
    path, plan = f"/v1/rollouts/{quote(BREAKOUT)}", {"kind": "maintenance", "hosts": [SCRIPT]}
    calls = [
        ("PATCH", "/v1/inventory", {"hosts": [host(SCRIPT), host("h2")], "workloads": [vm(id=BREAKOUT, host=SCRIPT)]}),
        ("POST", "/v1/rollouts", {"id": BREAKOUT, "plan": plan}),
        ("POST", f"{path}/next", {}),
        ("POST", f"{path}/steps/1/start", {"owner": BREAKOUT}),
        ("POST", f"{path}/steps/1", {"outcome": "done"}),
        ("POST", f"{path}/next", {}),
        ("POST", f"{path}/steps/2", {"outcome": "failed", "message": BREAKOUT + "x" * 200}),
    ]
    assert [service.call(*call).status for call in calls] == [200, 201, 200, 200, 200, 200, 200]
    tab = open_tab(service, bypass_csp=True, viewport={"width": 360, "height": 800})
    tab.goto("/")

    for link in ("Rollouts", BREAKOUT, SCRIPT, BREAKOUT):
        with tab.expect_navigation():
            tab.get_by_role("link", name=link, exact=True).first.click()
        expect(tab.locator("h1")).to_contain_text(link)
        assert tab.locator("main script, main img").count() == 0
        assert tab.evaluate("document.documentElement.scrollWidth") <= 360, link
    expect(tab.locator("#reasons")).to_contain_text(BREAKOUT)


def test_operator_signs_in_to_the_linked_part_makes_a_dry_run_and_signs_out(open_tab, tmp_path):
    (tmp_path / "s.toml").write_text('[[auth.tokens]]\nname = "night-shift"\ntoken = "secret-1"\nrole = "reader"')
    with Service("--demo", "--config", tmp_path / "s.toml") as service:
        tab = open_tab(service)
        tab.goto("/console/what-if#json")
        tab.get_by_label("Token").fill("wrong")
        with tab.expect_navigation():
            tab.keyboard.press("Enter")
        tab.get_by_label("Token").fill("secret-1")
        tab.keyboard.press("Enter")
        expect(tab).to_have_url(f"{service.url}/console/what-if#json")
        tab.get_by_label("Memory").fill("9 TiB")
        tab.keyboard.press("Enter")

        expect(tab.locator("#answer")).to_contain_text("No host could take")
        expect(tab.locator(".heading")).to_contain_text("asked by night-shift")
        assert tab.evaluate("document.cookie") == ""
        tab.get_by_role("button", name="Sign out").click()
        expect(tab.get_by_label("Token")).to_be_visible()


def test_form_on_another_port_of_the_same_machine_is_refused(served_demo, service, open_tab):
    """It is sent the console's cookies, and could have planted the token in one."""
    tab = open_tab(served_demo)
    tab.goto("/console/what-if")
    token = tab.locator("[name=csrf]").first.input_value()
    other = tab.context.new_page()
    other.goto(f"{service.url}/ping")
    fields = f'<input name="csrf" value="{token}"><input name="cpus" value="1"><button>Go</button>'
    other.set_content(f'<form method="post" action="{served_demo.url}/console/what-if">{fields}</form>')

    with other.expect_navigation() as navigation:
        other.get_by_role("button").click()

    assert navigation.value.status == 403


def test_map_is_one_tab_stop_for_a_zone_and_arrows_move_in_it(served_demo, open_tab):
    tab = open_tab(served_demo)
    tab.goto("/")
    squares = tab.locator(".map").first.locator("a")
    third = squares.nth(2).get_attribute("title")
    squares.first.focus()

    for key in ("ArrowRight", "ArrowRight", "Tab"):
        tab.keyboard.press(key)
    assert tab.evaluate("document.activeElement.closest('.map')") is None
    for key in ("Shift+Tab", "Enter"):
        tab.keyboard.press(key)

    expect(tab.locator("h1")).to_contain_text(third.partition(":")[0])


def test_slash_goes_to_the_search_and_its_address_can_be_shared(served_demo, open_tab):
    tab = open_tab(served_demo)
    tab.goto("/console/candidates")

    tab.keyboard.type("/a100 \n")

    expect(tab).to_have_url(f"{served_demo.url}/console/candidates?search=a100")


def test_theme_follows_the_system_until_one_is_chosen(served_demo, open_tab):
    light, dark = (open_tab(served_demo, color_scheme=scheme) for scheme in ("light", "dark"))
    for tab in (light, dark):
        tab.goto("/")
    assert background(light) != background(dark)

    light.get_by_role("button", name="Switch between light and dark").click()
    light.goto("/console/history")

    assert background(light) == background(dark)


@pytest.mark.parametrize("has_script", [True, False])
def test_slow_part_arrives_by_itself_or_by_its_link(served_demo, open_tab, has_script):
    request = {"id": "many", "dry_run": True, "workloads": [vm(count=150, memory_mib=GIB)]}
    assert served_demo.call("POST", "/v1/placements", request).status == 200
    tab = open_tab(served_demo, java_script_enabled=has_script)

    assert "All hosts" not in tab.goto("/console/history/many").text()
    if not has_script:
        tab.get_by_role("link", name="show it").click()

    expect(tab.locator("#funnel")).to_contain_text("All hosts")


def test_slow_part_that_fails_offers_to_try_again(served_demo, open_tab):
    served_demo.call("POST", "/v1/placements", {"id": "lost", "dry_run": True, "workloads": [vm(count=150)]})
    tab = open_tab(served_demo)
    tab.route("**/*wait=1", lambda route: route.abort())

    tab.goto("/console/history/lost")

    expect(tab.locator("#funnel")).to_contain_text("The service did not answer. Try again")


@pytest.mark.parametrize(
    ("path", "table"), [("/", "Zones"), ("/", "GPUs"), (PAGES[1], "Candidates"), (PAGES[-2], "Recommendations")]
)
def test_main_tables_need_no_scrolling_on_a_phone(served_demo, open_tab, path, table):
    tab = open_tab(served_demo, viewport={"width": 414, "height": 800})

    tab.goto(path)

    assert tab.get_by_role("region", name=table).evaluate("each => each.scrollWidth - each.clientWidth") == 0


def test_back_shows_the_filters_of_the_rows_that_it_shows(served_demo, open_tab):
    tab = open_tab(served_demo)
    tab.goto("/console/candidates?zone=north")
    tab.get_by_label("Zone").select_option("south")
    tab.get_by_label("Search").fill("a100")
    with tab.expect_navigation():
        tab.keyboard.press("Enter")

    tab.go_back()

    expect(tab.get_by_label("Zone")).to_have_value("north")
    expect(tab.get_by_label("Search")).to_have_value("")


def test_second_label_narrows_the_first(served_demo, open_tab):
    tab = open_tab(served_demo)
    tab.goto("/console/candidates?label=rack")

    tab.get_by_label("And label").fill("row=2 ")
    tab.keyboard.press("Enter")

    expect(tab).to_have_url(f"{served_demo.url}/console/candidates?label=rack&label=row%3D2")


def test_back_from_a_dry_run_finds_the_form_as_it_was_sent(served_demo, open_tab):
    tab = open_tab(served_demo)
    tab.goto("/console/what-if")
    tab.get_by_label("Memory").fill("9 TiB")
    tab.keyboard.press("Enter")
    expect(tab.locator("#answer")).to_be_visible()

    tab.go_back()
    tab.reload()

    expect(tab.get_by_label("Memory")).to_have_value("9 TiB")


def test_score_bars_share_one_scale_whatever_the_hosts_are_called(service, open_tab):
    service.call("PATCH", "/v1/inventory", {"hosts": [host("a"), host("b" * 60)]})
    service.call("POST", "/v1/placements", {"id": "p", "workloads": [vm(cpus=1)]})
    tab = open_tab(service)

    tab.goto("/console/history/p")

    assert len(set(tab.locator("#scores .bar").evaluate_all("all => all.map(each => each.clientWidth)"))) == 1


def test_link_to_an_object_of_the_api_opens_it_once_it_has_arrived(served_demo, open_tab):
    tab = open_tab(served_demo)

    tab.goto("/docs#schema-PlacementRequest")

    expect(tab.locator("#schema-PlacementRequest table")).to_be_in_viewport()
