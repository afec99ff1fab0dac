"""Voilà, set up for the notebooks. `icmodel app` runs this module with a folder and options."""

import atexit
import contextlib
import html
import os
import re
import sys
import tempfile
import threading
import webbrowser
from importlib import resources
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jupyter_server.base.handlers import JupyterHandler
from nbformat.v4 import new_markdown_cell
from tornado.web import authenticated
from traitlets.config import Config
from voila.app import Voila
from voila.static_file_handler import AllowListFileHandler

from icmodel.cli.notebooks import START_PAGE
from icmodel.core.files import NO_PATHS


def _prepared(request: object, notebook: Any, cwd: str) -> None:
    """Title a page by its first heading, and have it say if its explorers fail to load."""
    text = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    if heading := re.search(r"(?m)^# +(.+)", text):
        notebook.metadata.setdefault("title", heading[1])
    if any(_EXPLORER.search(cell.source) for cell in notebook.cells if cell.cell_type == "code"):
        script = resources.files("icmodel.cli").joinpath("reload_notice.js").read_text("utf-8")
        notebook.cells.insert(0, new_markdown_cell(f"<script>{{ {script} }}</script>"))


_EXPLORER = re.compile(r"widgets\.(?!table\b)")
_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_SETTINGS = {
    "Voila": {
        "ip": _LOOPBACK[0],
        # On a login node, other users can reach the loopback address too.
        "auto_token": True,
        # Voilà's template asks a CDN for icons that no page uses.
        "tornado_settings": {
            "headers": {"Content-Security-Policy": "style-src 'self' 'unsafe-inline' blob:"}
        },
    },
    "VoilaConfiguration": {"prelaunch_hook": _prepared},
    # Every visit to a page starts a kernel. It ends a minute after its page is closed.
    "MappingKernelManager": {"cull_idle_timeout": 60, "cull_interval": 15},
    # Cells with this tag are about code, or about running it.
    "TagRemovePreprocessor": {"enabled": True, "remove_cell_tags": {"lab-only"}},
}


class _ToStartPage(JupyterHandler):
    @authenticated
    def get(self) -> None:
        """Redirect. By now the link's token has been traded for a cookie."""
        _ = self.xsrf_token  # sets the cookie with which a closing page ends its kernel at once
        self.redirect(f"{self.base_url}voila/render/{START_PAGE}")


class App(Voila):  # type: ignore[misc]
    """Opens on the start page, in place of a list of files."""

    def init_handlers(self) -> list[Any]:
        """Voilà's routes, but for the one that serves the folder's pictures without a login."""
        routes = [each for each in super().init_handlers() if each[1] is not AllowListFileHandler]
        return [(self.server_url, _ToStartPage), *routes]

    def launch_browser(self) -> None:
        """Open the link with its token, through a file, since other users can read a command."""
        link = html.escape(f"{self.connection_url}?token={quote(self.identity_provider.token)}")
        with tempfile.NamedTemporaryFile("w", suffix=".html", delete=False) as page:
            page.write(f'<meta http-equiv="refresh" content="0;url={link}">')
        atexit.register(os.remove, page.name)
        with contextlib.suppress(webbrowser.Error):  # there is none, and the link is printed
            browser = webbrowser.get(self.browser or None)
            threading.Thread(target=browser.open, args=[Path(page.name).as_uri()]).start()

    def start(self) -> None:
        """Serve. The pages read paths only for one who has the token and is on this machine."""
        is_local = self.ip in _LOOPBACK
        if is_local:
            # Or a web page could reach them under a name of its own that points here.
            self.tornado_settings["allow_remote_access"] = False
        is_open = self.token == "" or not (self.token or self.auto_token)
        if is_open:
            print("There is no token, so anyone who can connect can use this.", file=sys.stderr)
        if is_open or not is_local:
            os.environ[NO_PATHS] = "1"
        super().start()


if __name__ == "__main__":
    App.launch_instance(config=Config(_SETTINGS))
