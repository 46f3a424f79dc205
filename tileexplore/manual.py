"""The manual's contents, and where its pages are: in a checkout, or where the wheel has put them."""

from __future__ import annotations

import difflib
import html
import re
from pathlib import Path

from tileexplore.errors import ArgumentError

_PACKAGE = Path(__file__).resolve().parent
PAGES = _PACKAGE / "docs" if (_PACKAGE / "docs").is_dir() else _PACKAGE.parent / "docs"
SITE = _PACKAGE.parent / "build" / "docs"  # where `make docs` writes

# The order of the README, the site's sidebar and `tileexplore docs`. Names are relative to docs/.
CONTENTS = {
    "Tutorials": {
        "install": "set up with pip or on Colab",
        "first-kernel": "write, run, explore and fix a softmax",
        "coming-from": "the names that you know, beside ours",
        "../notebooks/README": "notebooks with exercises, from tiles to attention",
        "concepts": "how the parts fit together, and a glossary",
    },
    "How-to guides": {
        "explorer": "see layouts, IR, banks and registers, linked to your source",
        "values": "find the block, iteration and line where a number goes wrong",
        "foreign": "explore a kernel that you already have",
        "ptx-machine": "see what such a kernel may use, and what counts as a race in it",
        "jupyter": "save, restart, reopen and share a notebook that has views",
        "troubleshooting": "mend a kernel that does not compile, is wrong or is slow",
        "benchmarking": "time a kernel, sweep its options, autotune it",
        "tracing": "measure each wait and dot on the GPU, beside the prediction",
        "registers": "predict a spill, and find the tile to blame",
        "barriers": "place barriers by hand, and have them checked",
        "simulator": "find races, deadlocks and the first NaN with no GPU",
        "fusion": "fuse loops, and learn why two stay apart",
        "clusters": "multicast loads, or split K among blocks",
        "torch": "use torch.compile, autograd and CUDA graphs",
        "export": "call a kernel from C or C++, with no Python",
        "layout-views": "draw a layout",
        "distributed": "send, signal and wait between GPUs",
        "distributed-running": "start a job on simulated ranks, processes or GPUs",
        "distributed-views": "predict a job's traffic, overlap and scaling",
    },
    "Reference": {
        "language": "what a kernel can say",
        "running": "arguments, backends, targets, caches and commands",
        "targets": "LLVM and other makers' chips; what has run on hardware",
        "tileir": "NVIDIA's tile compiler, and tcgen05 on Blackwell",
        "scheduling": "warps, stages and the rest; when TMA and wgmma apply",
        "diagnostics": "each finding and its fixes",
        "layouts": "descriptors and distributions; pasting CuTe, CK and Triton layouts",
        "library": "ready-made kernels",
        "performance": "GEMM and attention beside cuBLAS and cuDNN",
        "limits": "how large a kernel or a file can be",
        "api": "every public name",
        "../CHANGELOG": "what to change when you upgrade",
    },
    "Internals": {
        "architecture": "the packages, the IR and the passes",
        "ir": "how to read the IR, and every op",
        "extending": "add an op, a pass or a view",
    },
}


def topics() -> dict[str, Path]:
    """Each page's Markdown, by its name or its diagnostic's code. `api/` and the like settle a tie."""
    found = {path.relative_to(PAGES).with_suffix("").as_posix(): path for path in PAGES.rglob("*.md")}
    codes = {path.stem: path for path in PAGES.glob("diagnostics/*.md")}
    return dict(sorted((codes | found).items()))


def source(topic: str) -> Path:
    known = topics()
    if topic not in known:
        near = difflib.get_close_matches(topic, known, n=1)
        hint = f"did you mean {near[0]!r}?" if near else "`tileexplore docs` lists them"
        raise ArgumentError(f"the manual has no page {topic!r}: {hint}")
    return known[topic]


def url(topic: str) -> str:
    """The page in the built site if there is one, and otherwise its Markdown."""
    markdown = source(topic)
    built = SITE / "docs" / markdown.relative_to(PAGES).with_suffix(".html")
    return (built if built.is_file() else markdown).as_uri()


def code_topic(code: str) -> str:
    """The shortest name of a diagnostic's page."""
    return f"diagnostics/{code}" if (PAGES / f"{code}.md").exists() else code


def explanation(code: str) -> str:
    """What a diagnostic means, as HTML: the opening paragraphs of its page."""
    opening = source(code_topic(code)).read_text(encoding="utf-8").partition("\n## ")[0]
    text = html.escape(re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", opening), quote=False)
    text = re.sub(r"\*\*(.*?)\*\*", r"<b>\1</b>", re.sub(r"`([^`]*)`", r"<code>\1</code>", text))
    return "".join(f"<p>{' '.join(paragraph.split())}</p>" for paragraph in text.split("\n\n")[1:])


def text(topic: str | None = None) -> str:
    """What `tileexplore docs [TOPIC]` prints: the page and its address, or the list of pages."""
    if topic is not None:
        return f"{source(topic).read_text(encoding='utf-8')}\n{url(topic)}"
    lines = []
    for caption, names in CONTENTS.items():
        lines.append(f"{caption}:")
        for name, about in names.items():
            if not name.startswith("../"):
                lines.append(f"  {name:24}{about}")
                lines += [f"    {_name(page)}" for page in subpages(source(name))]
        lines.append("")
    front = SITE / "index.html"
    return "\n".join([*lines, (front if front.is_file() else PAGES).as_uri()])


def subpages(page: Path) -> list[Path]:
    """The pages in the folder of its name, in the order that it links to them."""
    linked = re.findall(rf"\({page.stem}/([\w-]+\.md)", page.read_text(encoding="utf-8"))
    found = page.with_suffix("").glob("*.md")
    return sorted(found, key=lambda each: ([*linked, each.name].index(each.name), each.name))


def title(page: Path) -> str:
    return page.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")


def _name(subpage: Path) -> str:
    folder = subpage.parent.name
    return code_topic(subpage.stem) if folder == "diagnostics" else f"{folder}/{subpage.stem}"
