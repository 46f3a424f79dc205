"""Chromium and JupyterLab for tests and benchmarks. tests/views/conftest.py makes fixtures of these."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
FLAGS += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
FLAGS += ["--disable-gpu", "--disable-software-rasterizer"]
# This replaces Playwright's list, so the first four lines repeat it. The others turn off the browser's own
# interface, which nobody sees and which doubles the cost of a window.
FLAGS += [
    "--disable-features=AimEnabled,AvoidCorsURLLoaderRestartOnRedirect,AvoidUnnecessaryBeforeUnloadCheckSync,"
    "DestroyProfileOnBrowserClose,HttpsFirstBalancedModeAutoEnable,HttpsUpgrades,LensOverlay,MediaRouter,"
    "NetworkTimeServiceQuerying,OptimizationHints,PaintHolding,PreconnectToSearch,"
    "ThirdPartyStoragePartitioning,"
    "SpareRendererForSitePerProcess,InitialWebUI,PreloadTopChromeWebUI,"
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup"
]
PATIENCE = 90_000  # milliseconds. Only a failure waits this long
# A pattern, since a function would bring each of JupyterLab's requests to Python.
OUTSIDE = re.compile(r"^https?://(?!127\.0\.0\.1(:\d+)?/)")


def find_chromium():
    return next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)


@contextlib.contextmanager
def guarded_page(browser, console=True, **options):
    """A page that fails on script errors, and on any request beyond loopback, which it aborts."""
    context = browser.new_context(**{"viewport": {"width": 940, "height": 1100}, **options})
    context.set_default_timeout(PATIENCE)
    page = context.new_page()
    page.problems = []

    def refuse(route):
        page.problems.append(f"request to {route.request.url}")
        route.abort()

    context.route(OUTSIDE, refuse)
    page.on("pageerror", lambda error: page.problems.append(error.stack or str(error)))
    if console:
        page.on("console", lambda line: line.type == "error" and page.problems.append(line.text))
    try:
        yield page
    finally:
        context.close()
    assert not page.problems, page.problems


def cell_position(canvas, row, col):
    canvas.page.wait_for_function("canvas => canvas.dataset.width", arg=canvas.element_handle())
    size = {key: float(value) for key, value in canvas.evaluate("canvas => ({...canvas.dataset})").items()}
    return {"x": size["left"] + (col + 0.5) * size["width"], "y": size["top"] + (row + 0.5) * size["height"]}


def grid(scope, name):
    """The canvas that takes the pointer and keys, for the grid (static/grid.js) of this name."""
    return scope.get_by_role("application", name=name, exact=True)


def hover_cell(scope, name, row, col):
    canvas = grid(scope, name)
    canvas.hover(position=cell_position(canvas, row, col))


def click_cell(scope, name, row, col):
    canvas = grid(scope, name)
    canvas.click(position=cell_position(canvas, row, col))


def cell_color(scope, name, row, col):
    """The colour painted in a cell, read near its lower left corner to miss the label."""
    canvas = grid(scope, name)
    script = """(top, {x, y}) => {
        const at = [x - 0.35 * top.dataset.width, y + 0.35 * top.dataset.height];
        const ctx = top.previousSibling.getContext("2d");
        return [...ctx.getImageData(...at.map((v) => v * devicePixelRatio), 1, 1).data];
    }"""
    return tuple(canvas.evaluate(script, cell_position(canvas, row, col)))


def run_cell(page, source):
    """Adds a cell to the end of JupyterLab's notebook, starts it, and returns a locator for its output."""
    script = """source => {
        const notebook = jupyterapp.shell.currentWidget.content;
        notebook.model.sharedModel.addCell({cell_type: "code", source});
        notebook.activeCellIndex = notebook.widgets.length - 1;
        notebook.deselectAll();
        jupyterapp.commands.execute("notebook:run-cell");
        return notebook.activeCellIndex;
    }"""
    position = page.evaluate(script, source)
    cells = page.locator(".jp-NotebookPanel:not(.lm-mod-hidden) .jp-Cell")
    return cells.nth(position).locator(".jp-OutputArea")


class Lab:
    """A real JupyterLab on loopback, with the project's jupyter_config.py or, if `plain`, as it comes."""

    def __init__(self, folder, plain=False):
        self.folder = folder / "files"
        self.folder.mkdir()
        private = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
        environment = {**os.environ, **{name: str(folder / name) for name in private}}
        environment["JUPYTERLAB_SETTINGS_DIR"] = str(folder / "settings")
        command = [sys.executable, "-m", "jupyterlab"]
        if plain:  # but for what would call out
            command += ["--ip=127.0.0.1", "--LabApp.extension_manager=readonly", "--LabApp.news_url=None"]
            command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
            settings = folder / "settings/@jupyterlab/apputils-extension/notification.jupyterlab-settings"
            text = '{"fetchNews": "false", "checkForUpdates": false}'
        else:
            command += [f"--config={ROOT / 'jupyter_config.py'}"]
            settings = folder / "settings/@jupyterlab/notebook-extension/tracker.jupyterlab-settings"
            text = '{"windowingMode": "none"}'  # every cell is in the page, in sight or not
        settings.parent.mkdir(parents=True)
        settings.write_text(text)
        command += ["--no-browser", "--allow-root", "--port=0", f"--ServerApp.root_dir={self.folder}"]
        command += ["--LabApp.expose_app_in_browser=True", "--LanguageServerManager.autodetect=False"]
        self.log = folder / "server.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, env=environment, cwd=folder, stdout=log, stderr=log)
        deadline = time.monotonic() + PATIENCE / 1000
        while self.process.poll() is None and time.monotonic() < deadline:
            for path in (folder / "JUPYTER_RUNTIME_DIR").glob("jpserver-*.json"):
                with contextlib.suppress(json.JSONDecodeError):
                    self.info = json.loads(path.read_text())
                    return
            time.sleep(0.1)
        self.stop()
        raise RuntimeError(f"JupyterLab did not start:\n{self.log.read_text()}")

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(30)
        except subprocess.TimeoutExpired:
            self.process.kill()

    def run(self, page, name, sources):
        """Opens a new notebook, runs these cells in it, and returns a locator for each one's output."""
        self.open(page, name)
        return [run_cell(page, source) for source in sources]

    def open(self, page, name, cells=()):
        import nbformat

        notebook = nbformat.v4.new_notebook(cells=list(cells))
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
        nbformat.write(notebook, self.folder / f"{name}.ipynb")
        self.load(page, name)

    def load(self, page, name):
        page.goto(f"{self.info['url']}lab/workspaces/{name}/tree/{name}.ipynb?token={self.info['token']}")
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
        )
        page.evaluate("jupyterapp.shell.collapseLeft()")

    @staticmethod
    def set_theme(page, dark):
        theme = "JupyterLab Dark" if dark else "JupyterLab Light"
        page.evaluate("theme => jupyterapp.commands.execute('apputils:change-theme', {theme})", theme)
        page.wait_for_function("theme => document.body.dataset.jpThemeName === theme", arg=theme)
        page.locator("#jupyterlab-splash").wait_for(state="detached")
