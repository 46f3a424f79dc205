"""How long a slider move takes, and a simulated GEMM: `python -m benchmarks.explorer [--browser]`.

Each move goes to a configuration that has not been compiled before, and the disk cache starts empty.
Times are in milliseconds. "CPU" is this process's own time, which other load disturbs less than the clock.
In JupyterLab it is the sum for the browser, the server and the kernel.
"""

import argparse
import contextlib
import itertools
import os
import platform
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import tileexplore as te

TARGETS = ("sm_90", "sm_80")
MOVES = [{"BN": n, "stages": s} for n, s in itertools.product((64, 128), (2, 3, 4))]
REST = 3000  # milliseconds before a move in JupyterLab, in which the notebook's copy is brought up to date
WARM_UP = {"BN": 32, "stages": 2}

# Moves the slider a step, and gives the time until the new figures and findings have been painted.
_TIME_A_MOVE = """async (view) => {
    const watched = {attributeFilter: ["data-configuration"]};
    const moved = new Promise((next) => new MutationObserver(next).observe(view, watched));
    const start = performance.now();
    const slider = view.querySelector("[type=range]");
    slider.stepUp();
    slider.dispatchEvent(new Event("input"));
    await moved;
    await new Promise(requestAnimationFrame);
    await scheduler.postTask(() => {}, {priority: "user-blocking"});  // the first task after that frame
    return performance.now() - start;
}"""


def clocks():
    return 1000 * np.array([time.perf_counter(), time.process_time()])


def children_cpu():
    import psutil  # which ipykernel needs

    total = 0
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            total += sum(child.cpu_times()[:2]) * (child.name() != "node")  # that one is Playwright
    return 1000 * total


def show(name, samples):
    wall, *cpu = np.array(samples).reshape(len(samples), -1).T
    own = f"{statistics.median(cpu[0]):8.0f}" if cpu else ""
    print(f"{name:<44}{statistics.median(wall):8.0f}{max(wall):8.0f}{own}", flush=True)


def fresh_gemm():
    return te.kernel(te.kernels.gemm.source.function)


def moves(target):
    """The first steps of a move are taken by hand, to time them. The explorer finds them already done."""
    kernel = fresh_gemm()
    explorer = te.explore(kernel, target=target, **WARM_UP)
    explorer.compiled.finish()
    samples = {"Tile IR": [], "all static diagnostics": [], "cubin": []}
    tile, diagnostics, cubin = samples.values()
    for move in MOVES:
        start = clocks()
        kernel.compile(*kernel.example_arguments(), target=target, **move).inspect_ir("tile")
        tile.append(clocks() - start)
        explorer.set(**move)
        diagnostics.append(clocks() - start)
        assert explorer.compiled.binary.cubin
        cubin.append(clocks() - start)
    for name, times in samples.items():
        show(f"{target}: move to {name}", times)


def simulation(target):
    random = np.random.default_rng(0)
    a, b = (random.standard_normal((256, 256)).astype(np.float16) for _ in range(2))
    samples = []
    for _ in range(3):
        c, start = np.zeros_like(a), clocks()
        fresh_gemm()(a, b, c, target=target, backend="sim")
        samples.append(clocks() - start)
        np.testing.assert_allclose(c, a.astype(np.float32) @ b.astype(np.float32), rtol=2e-3, atol=2e-3)
    show(f"{target}: compile and simulate 256 cubed", samples)


def in_jupyterlab(folder):
    from playwright.sync_api import sync_playwright

    from support.browser import FLAGS, Lab, find_chromium, guarded_page

    cell = "import tileexplore as te\nte.explore(te.kernels.gemm, BN=range(32, 129, 16), target={!r})"
    lab = Lab(folder)
    try:
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=find_chromium(), args=FLAGS)
            with guarded_page(browser, console=False) as page:
                for target in TARGETS:
                    (output,) = lab.run(page, target, [cell.format(target)])
                    samples = []
                    for _ in range(6):
                        output.locator("[data-figure=registers]", has_text="ptxas").wait_for(timeout=120_000)
                        view = output.locator(".te-explorer:not(:has(.te-not-live))").element_handle()
                        page.wait_for_timeout(REST)
                        before = children_cpu()
                        samples.append([view.evaluate(_TIME_A_MOVE), children_cpu() - before])
                    show(f"{target}: move to paint, in JupyterLab", samples)
    finally:
        lab.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--browser", action="store_true", help="also time moves in JupyterLab, with Chromium")
    with_browser = parser.parse_args().browser
    print(f"{platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    print(f"{'':<44}{'median':>8}{'worst':>8}{'CPU':>8}")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TILEEXPLORE_CACHE"] = str(Path(folder, "cache"))
        for target in TARGETS:
            moves(target)
            simulation(target)
        if with_browser:
            in_jupyterlab(Path(folder))


if __name__ == "__main__":
    main()
