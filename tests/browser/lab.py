"""A real JupyterLab on loopback and a real Chromium, for the browser tests and the drawing benchmark."""

import ast
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import nbformat
import psutil
import zmq
from jupyter_client import BlockingKernelClient
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parents[2]
SCREENSHOTS = ROOT / "screenshots"
LAPTOP = {"width": 1366, "height": 860}
PATIENCE = 60
"""Seconds to wait for anything."""
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none", "kernelShutdown": True},
    "@jupyterlab/docmanager-extension/plugin": {"autosave": False},
}


class NoChromium(Exception):
    pass


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        found = [*map(shutil.which, ("chromium", "chromium-browser")), playwright.chromium.executable_path]
        path = next((path for path in found if path and Path(path).exists()), None)
        if path is None:
            raise NoChromium("Chromium is not installed: run `playwright install chromium`")
        browser = playwright.chromium.launch(executable_path=path, args=QUIET)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def jupyterlab(browser, home):
    """A `Lab` whose files and configuration all lie under `home`."""
    folders = {
        name: home / name.lower()
        for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    }
    for name, values in SETTINGS.items():
        path = folders["JUPYTER_CONFIG_DIR"] / "lab" / "user-settings" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    (home / "files").mkdir()
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        f"--port={_free_port()}",
        "--ServerApp.base_url=/user/me/",
        "--expose-app-in-browser",
        "--JupyterNotebookApp.expose_app_in_browser=True",
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
        "--ServerApp.jpserver_extensions=jupyter_lsp=False",
        "--ServerApp.jpserver_extensions=jupyterlab=True",
        "--ServerApp.jpserver_extensions=notebook=True",
    ]
    environment = os.environ | {name: str(path) for name, path in folders.items()}
    environment["JUPYTER_TOKEN"] = secrets.token_hex()
    with (home / "server.log").open("w") as log:
        command = [sys.executable, "-m", "jupyterlab", *options]
        server = psutil.Popen(command, cwd=home / "files", env=environment, stdout=log, stderr=subprocess.STDOUT)
    try:
        yield Lab(browser, home / "files", folders["JUPYTER_RUNTIME_DIR"], _address(server, home))
    finally:
        children = server.children(recursive=True) if server.poll() is None else []
        server.terminate()
        for process in psutil.wait_procs([server, *children], timeout=10)[1]:
            process.kill()


def _free_port():
    """Older servers take port 0, but do not tell which they got."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _address(server, home):
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline and server.poll() is None:
        for path in home.glob("*/jpserver-*.json"):
            if (text := path.read_text()).endswith("}"):
                return json.loads(text)
        time.sleep(0.1)
    raise RuntimeError(f"JupyterLab did not start:\n{(home / 'server.log').read_text()}")


class Lab:
    def __init__(self, browser, folder, runtime, address):
        self.folder = folder
        """Where notebooks lie and kernels start."""
        self.runtime = runtime
        self.url, self.token = address["url"], address["token"]
        self.context = browser.new_context(viewport=LAPTOP)
        self.context.set_default_timeout(PATIENCE * 1000)
        self.notebooks = []

    def open(self, *cells, run=True, app="lab"):
        """A notebook of these code cells, or a copy of the one at a Path. `app` is "lab" or "notebook"."""
        name = f"notebook-{secrets.token_hex(3)}"
        if isinstance(cells[0], Path):
            content = nbformat.read(cells[0], 4)
        else:
            content = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
        content.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
        nbformat.write(content, self.folder / f"{name}.ipynb")
        notebook = Notebook(self, name, app)
        self.notebooks.append(notebook)
        if run:
            notebook.run()
        return notebook

    def close_notebooks(self):
        while self.notebooks:
            self.notebooks.pop().close()


class Notebook:
    """One open notebook. `page` is its playwright page, and `errors` lists the page's uncaught exceptions."""

    PANEL = "window.jupyterapp?.shell.currentWidget"

    def __init__(self, lab, name, app):
        self.path = lab.folder / f"{name}.ipynb"
        self.page = lab.context.new_page()
        self.errors = []
        self.page.on("pageerror", lambda error: self.errors.append(error.stack or str(error)))
        route = f"lab/workspaces/{name}/tree" if app == "lab" else "notebooks"
        self.page.goto(f"{lab.url}{route}/{name}.ipynb?token={lab.token}")
        self._await_kernel()
        self.page.evaluate("jupyterapp.shell.collapseLeft()")
        kernel = self.page.evaluate(f"{self.PANEL}.sessionContext.session.kernel.id")
        # A context of its own would block the garbage collector for as long as one of its sockets is open.
        connection = str(lab.runtime / f"kernel-{kernel}.json")
        self._client = BlockingKernelClient(connection_file=connection, context=zmq.Context.instance())
        self._client.load_connection_file()
        self._client.start_channels(iopub=False, stdin=False, hb=False, control=False)

    def _await_kernel(self):
        self.page.wait_for_function(f"{self.PANEL}?.sessionContext?.session?.kernel?.status === 'idle'")
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")

    def command(self, name, **arguments):
        """Carry out one of JupyterLab's commands and wait for it."""
        self.page.evaluate("async ([n, a]) => { await jupyterapp.commands.execute(n, a); }", [name, arguments])

    def run(self, cell=None):
        """Run one cell, by position, or all. Fails if any has raised."""
        if cell is not None:
            self.page.evaluate(f"({self.PANEL}).content.activeCellIndex = {cell}")
        self.command("notebook:run-all-cells" if cell is None else "notebook:run-cell")
        cells = self.page.evaluate(f"{self.PANEL}.model.toJSON().cells")
        raised = [output for cell in cells for output in cell.get("outputs", []) if output["output_type"] == "error"]
        assert not raised, "\n".join(raised[0]["traceback"])

    def output(self, cell):
        """The locator of a cell's output."""
        return self.page.locator(".jp-Notebook .jp-Cell").nth(cell).locator(".jp-OutputArea").first

    def execute(self, code, **expressions):
        """Run statements in the kernel, outside any cell."""
        reply = self._client.execute(code, silent=True, user_expressions=expressions, reply=True, timeout=PATIENCE)
        for result in (reply["content"], *reply["content"].get("user_expressions", {}).values()):
            assert result["status"] == "ok", "\n".join(result["traceback"])
        return reply["content"]["user_expressions"]

    def value(self, expression):
        """The value of an expression in the kernel. Its repr must be a Python literal."""
        text = self.execute("", value=f"repr({expression})")["value"]["data"]["text/plain"]
        return ast.literal_eval(ast.literal_eval(text))

    def wait_until(self, expression):
        """Wait for an expression to be true in the kernel."""
        deadline = time.monotonic() + PATIENCE
        while not self.value(f"bool({expression})"):
            assert time.monotonic() < deadline, f"{expression} never came true"
            self.page.wait_for_timeout(50)

    def reload(self):
        self.command("docmanager:save")
        self.page.reload()
        self._await_kernel()

    def set_theme(self, theme):
        """`theme` is "light" or "dark". It lasts until the notebook is closed."""
        if self.page.evaluate("document.body.dataset.jpThemeLight") != str(theme == "light").lower():
            self.command("apputils:change-theme", theme=f"JupyterLab {theme.title()}")
            self.page.locator(f"body[data-jp-theme-name='JupyterLab {theme.title()}']").wait_for(state="attached")
            self.page.locator("#jupyterlab-splash").wait_for(state="detached")

    def screenshot(self, name, locator=None):
        """Write screenshots/<name>.png, of the page or of one element."""
        (locator or self.page).screenshot(path=SCREENSHOTS / f"{name}.png")

    def close(self):
        self._client.stop_channels()
        self.set_theme("light")
        self.page.evaluate("jupyterapp.serviceManager.sessions.shutdownAll()")
        self.page.close()
