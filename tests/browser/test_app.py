"""`icmodel app`, as a colleague who wants no code meets it."""

import http.client
import re

import pytest
from playwright.sync_api import expect

from tests.browser.explorers import control, enter, first, hidden_parts, message
from tests.browser.servers import running_app
from tests.depth import thorough


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    with running_app(tmp_path_factory.mktemp("app")) as running:
        yield running


@thorough
def test_the_pages_link_to_each_other_and_take_a_job(app):
    with app.visit(app.link.removeprefix(f"{app.url}/")) as page:
        expect(page.locator("h1")).to_have_text(re.compile("^icmodel"), timeout=60_000)
        page.get_by_role("link", name="Acceleration ratio", exact=True).click()
        page.wait_for_url("**/03_acceleration_ratio.ipynb")
        explorer = first(page)
        assert hidden_parts(explorer) == []
        enter(explorer, "Compute per step", "2 s")
        enter(explorer, "Nodes", "4")
        expect(message(explorer)).to_contain_text("On 32 GPUs")
        text = page.locator("body").inner_text()
        assert "import icmodel" not in text
        assert "Run All" not in text

        page.locator(".jp-RenderedMarkdown").get_by_role("link", name="acceleration ratio").click()
        expect(page.locator("#Glossary")).to_be_in_viewport(timeout=60_000)
    assert app.outside == []


def test_it_listens_on_the_loopback_address_only(app):
    log = (app.folder.parent / "server.log").read_text()
    assert re.search(r"running at:\s+http://127\.0\.0\.1:", log)
    connection = http.client.HTTPConnection(app.url.removeprefix("http://"))
    connection.request("GET", "/voila/render/00_start.ipynb", headers={"Host": "elsewhere.example"})
    assert connection.getresponse().status == 403
    connection.close()


@pytest.mark.parametrize(
    "path",
    [
        "/",
        "/?token=wrong",
        "/voila/render/05_diagnosis.ipynb",
        "/voila/tree",
        "/voila/files/private.png",
        "/voila/api/contents/00_start.ipynb",
        "/api/kernels/11111111-2222-3333-4444-555555555555",
    ],
)
def test_nothing_is_served_without_the_token(app, path):
    (app.folder / "private.png").write_text("private")
    connection = http.client.HTTPConnection(app.url.removeprefix("http://"))
    connection.request("GET", path)
    reply = connection.getresponse()
    assert reply.status in (403, 404) or reply.getheader("Location", "").startswith("/login")
    connection.close()


@thorough
def test_the_address_keeps_the_settings_and_shares_them(app):
    with app.visit(app.link.removeprefix(f"{app.url}/")) as page:
        page.get_by_role("link", name="Acceleration ratio", exact=True).click()
        page.wait_for_url("**/03_acceleration_ratio.ipynb")
        control(first(page), "Nodes").fill("4")  # with no Enter
        expect(page).to_have_title(re.compile("^How well"))
        assert first(page).get_by_role("button", name="Python").count() == 0
        page.locator(".jp-RenderedMarkdown").get_by_role("link", name="acceleration ratio").click()
        page.wait_for_url("**/00_start.ipynb*")
        page.go_back(wait_until="commit")
        expect(message(first(page))).to_contain_text("On 32 GPUs", timeout=30_000)
        link = page.url
    with app.visit(link.removeprefix(f"{app.url}/")) as page:
        expect(message(first(page))).to_contain_text("On 32 GPUs", timeout=30_000)
        enter(first(page), "Nodes", "2")
        page.wait_for_function("(link) => location.href !== link", arg=link)
        page.goto(link)
        expect(message(page).first).to_contain_text("On 32 GPUs", timeout=60_000)


@thorough
def test_a_page_says_to_reload_when_its_widgets_fail_or_its_server_stops(app):
    with app.visit(app.link.removeprefix(f"{app.url}/")) as page:
        first(page)
        page.route("**/labextensions/anywidget/**", lambda route: route.abort())
        page.reload()
        expect(page.get_by_role("alert")).to_contain_text("Reload", timeout=40_000)
    with app.visit("voila/render/04_spine_leaf.ipynb") as page:
        explorer = first(page)
        app.server.terminate()  # so this is the module's last test
        expect(explorer.get_by_role("status")).to_contain_text("Reload", timeout=30_000)
        expect(explorer.get_by_role("status")).to_be_visible()
