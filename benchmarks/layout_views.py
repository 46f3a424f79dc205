"""How soon a picture appears, and how large it is: `python benchmarks/layout_views.py`.

Times are CPU time, of this process and of the page's main thread in headless Chromium, so that other work
on the machine matters little. Each is the median of 7 runs, each in a new document.
"""

from __future__ import annotations

import shutil
import statistics
import time

import numpy as np
from playwright.sync_api import sync_playwright

import tileexplore as te
from tileexplore import layout as tl

RUNS = 7
NEXT_FRAME = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


def square(repeat: int) -> tl.TileDistribution:
    hs = [[repeat, 2, 8, 4]] * 2
    encoding = tl.TileDistributionEncoding([], hs, [[1, 2]] * 2, [[1, 1], [2, 2]], [1, 1, 2, 2], [0, 3, 0, 3])
    return tl.make_static_tile_distribution(encoding)


def main() -> None:
    view = tl.make_naive_tensor_view_packed(np.zeros(512 * 512), [512, 512], 4)
    cases = {
        "16x16 distribution": tl.mma_sync_distribution("A"),
        "256x256 distribution": square(4),
        "4096x4096 distribution": square(64),
        "128x64 swizzled descriptor": tl.from_cute("Sw<3,3,3> o _0 o (_128,_64):(_64,_1)"),
        "4096x4096 descriptor": tl.make_naive_tensor_descriptor_packed([4096, 4096]),
        "256x256 window on 512x512": tl.make_tile_window(view, [256, 256], [0, 0], square(4)),
    }
    print(f"{'':28}{'Python ms':>10}{'browser ms':>12}{'hover ms':>10}{'HTML kB':>9}")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        page = browser.new_page(viewport={"width": 940, "height": 1000})
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})

        def page_time() -> float:
            page.evaluate(NEXT_FRAME)
            metrics = session.send("Performance.getMetrics")["metrics"]
            return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

        for name, obj in cases.items():
            runs = []
            for _ in range(RUNS):
                start = time.process_time()
                html = te.show(obj).html()
                built = time.process_time() - start
                page.goto("about:blank")
                blank = page_time()
                page.set_content(html)
                drawn = page_time()
                page.mouse.move(200, 250)
                runs.append((built, drawn - blank, page_time() - drawn))
            python, drawing, hover = (1000 * statistics.median(column) for column in zip(*runs, strict=True))
            print(f"{name:28}{python:10.0f}{drawing:12.0f}{hover:10.0f}{len(html) / 1000:9.0f}")


if __name__ == "__main__":
    main()
