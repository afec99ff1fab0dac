"""Real servers, started by `icmodel lab` and `icmodel app`, and Chromium with no way out."""

import contextlib
import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

LAPTOP = {"width": 1280, "height": 720}
CHROMIUM_OPTIONS = [
    "--disable-gpu",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
OPEN = """async (path) => {
    window.opened = await jupyterapp.commands.execute('docmanager:open', {path});
    await opened.context.sessionContext.ready;
}"""
CLOSE = "opened.dispose()"


def find_chromium():
    names = (
        os.environ.get("ICMODEL_CHROMIUM", ""),
        "chromium",
        "chromium-browser",
        "google-chrome",
    )
    return next(filter(None, map(shutil.which, names)), None)


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _wait_for(server, port):
    for _ in range(600):
        assert server.poll() is None, "The server exited"
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.1)
    raise TimeoutError("The server did not start")


class Site:
    """A server's pages. What they ask of any other server is refused, and listed in `outside`."""

    def __init__(self, browser, url, folder, server):
        self.url, self.folder, self.server = url, folder, server
        self.outside = []
        self._context = browser.new_context(viewport=LAPTOP)  # one, so that pages share its cache
        self._context.set_default_timeout(60_000)
        self._context.on("requestfailed", self._note_if_outside)

    def _note_if_outside(self, request):
        if "NAME_NOT_RESOLVED" in request.failure:
            self.outside.append(request.url)

    @contextlib.contextmanager
    def visit(self, path=""):
        with self._context.new_page() as page:
            page.goto(f"{self.url}/{path}", wait_until="commit")
            yield page


class Lab(Site):
    def __init__(self, browser, url, folder, server, token):
        super().__init__(browser, url, folder, server)
        self.token = token
        self._window = None

    def _api(self, path, method="GET"):
        request = urllib.request.Request(f"{self.url}/api/{path}?token={self.token}", method=method)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(request, timeout=30) as reply:
            return json.loads(reply.read() or "null")

    def _end_kernels(self):
        for session in self._api("sessions"):
            self._api(f"sessions/{session['id']}", "DELETE")

    @contextlib.contextmanager
    def page(self, path=""):
        """JupyterLab, newly loaded. Its kernels end with it."""
        try:
            with self.visit(f"{path}?token={self.token}" + "&reset" * bool(path)) as page:
                page.locator(".jp-Notebook .jp-Cell").first.wait_for()
                yield page
        finally:
            self._end_kernels()

    def _kept_window(self):
        """One window for all notebooks, since JupyterLab takes longer to load than most to run."""
        if self._window is None:
            self._window = self._context.new_page()
            self._window.goto(f"{self.url}/lab/workspaces/kept?token={self.token}")
            self._window.wait_for_function("window.jupyterapp?.restored.then(() => true)")
        return self._window

    @contextlib.contextmanager
    def opened(self, name):
        """The notebook, alone in a window, with a new kernel."""
        page = self._kept_window()
        page.evaluate(OPEN, name)
        try:
            yield page
        finally:
            page.evaluate(CLOSE)
            self._end_kernels()

    @contextlib.contextmanager
    def notebook(self, name):
        """The notebook, open and with all of its cells run."""
        with self.opened(name) as page:
            run_all(page)
            yield page


def menu(page, title, item):
    page.get_by_role("menuitem", name=title, exact=True).click()
    page.locator(".lm-Menu").get_by_text(item, exact=True).click()


def wait_until_idle(page):
    page.locator(".jp-StatusBar-Widget").get_by_text("| Idle").wait_for()


def run_all(page):
    wait_until_idle(page)
    menu(page, "Run", "Run All Cells")
    page.locator(".icmodel-explorer svg.marks").first.wait_for(state="attached")
    expect(page.locator(".jp-InputPrompt", has_text="*")).to_have_count(0, timeout=120_000)


def restart(page):
    menu(page, "Kernel", "Restart Kernel…")
    with page.expect_response("**/restart*"):
        page.locator(".jp-Dialog button.jp-mod-accept").click()


def save(page):
    """Press Ctrl+S, wherever the focus is."""
    with page.expect_response(
        lambda reply: reply.request.method == "PUT" and ".ipynb" in reply.url
    ):
        page.keyboard.press("Control+s")


@contextlib.contextmanager
def _running(command, folder, options, environment):
    """The server of an icmodel command and a browser, with nothing kept outside the folder."""
    homes = ("JUPYTERLAB_WORKSPACES_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR")
    environment = os.environ | {name: str(folder / name) for name in homes} | environment
    port, notebooks = _free_port(), folder / "notebooks"
    words = [sys.executable, "-m", "icmodel", command, str(notebooks), "--no-browser"]
    with (folder / "server.log").open("w") as log, sync_playwright() as playwright:
        server = subprocess.Popen(
            [*words, "--port", str(port), *options],
            env=environment,
            stdout=log,
            stderr=log,
            stdin=subprocess.DEVNULL,
        )
        try:
            browser = playwright.chromium.launch(
                executable_path=find_chromium(), args=CHROMIUM_OPTIONS
            )
            _wait_for(server, port)
            yield browser, f"http://127.0.0.1:{port}", notebooks, server
            browser.close()
        finally:
            server.terminate()
            server.wait(60)


@contextlib.contextmanager
def running_lab(folder: Path, theme="JupyterLab Light"):
    settings = {
        "apputils-extension/themes": {"theme": theme},
        "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
        "docmanager-extension/plugin": {"autosave": False},
    }
    for name, values in settings.items():
        file = folder / "settings" / "@jupyterlab" / f"{name}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(values))
    token = secrets.token_hex(16)
    options = [
        f"--IdentityProvider.token={token}",
        "--LabApp.extension_manager=readonly",
        "--LabApp.expose_app_in_browser=True",
    ]
    environment = {"JUPYTERLAB_SETTINGS_DIR": str(folder / "settings")}
    with _running("lab", folder, options, environment) as started:
        yield Lab(*started, token)


@contextlib.contextmanager
def running_app(folder: Path):
    with _running("app", folder, [], {}) as started:
        site = Site(*started)
        log = folder / "server.log"
        while not (link := re.search(r"http://127\S+\?token=\w+", log.read_text())):
            time.sleep(0.1)
        site.link = link[0]
        yield site
