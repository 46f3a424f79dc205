"""A report for programs and for terminals. docs/explorer.md lists the fields, which `VERSION` covers."""

from __future__ import annotations

import math
import textwrap
from dataclasses import asdict
from typing import Any

from tileexplore.analysis.verdict import Verdict
from tileexplore.diagnostics import Diagnostic
from tileexplore.errors import Location
from tileexplore.views.explorer.controls import as_code
from tileexplore.views.explorer.report import Report
from tileexplore.views.explorer.tabs.banks import ways
from tileexplore.views.view import Data

FORMAT, VERSION = "tileexplore report", 1
_WIDTH, _NARROW = 100, 76


def record(report: Report) -> Data:
    """It waits for ptxas, and for each fix to be tried."""
    machine, summary = report.part("machine"), report.part("summary")
    before, after = (
        {figure["name"]: figure["value"] for figure in (summary | part)["figures"]}
        for part in (summary, machine)
    )
    resources = before and {
        "registers_estimate": None if summary.get("spills") else before["registers"],
        "registers": None if after["spills"] is None else after["registers"],
        "spill_bytes": after["spills"],
        "shared_bytes": after["shared"],
        "threads": after["threads"],
        "blocks_per_sm": after[f"blocks/{summary['chip']['sm']}"],
    }
    verdict = report.final_verdict
    return {
        "kernel": report.explorable.name,
        "call": summary["call"],
        "settings": _plain(report.settings),
        "verdict": verdict and _verdict(report, verdict),
        "resources": resources or None,
        **({"caveat": summary["caveat"], "chip": summary["chip"]} if summary.get("caveat") else {}),
        "findings": [_finding(each, verdict) for each in report.ranked()],
        "shared_accesses": [
            {**_access(each), "wavefronts": each.wavefronts, "ideal": each.ideal, "ways": ways(each)}
            for each in (report.banks if before else ())
        ],
        "global_accesses": [
            {**_access(each), "sectors": each.sectors, "ideal": each.ideal}
            for each in (report.sectors if before else ())
        ],
    }


def _plain(settings: Any) -> Data:
    """A value that JSON lacks is given as code."""

    def is_json(value: Any) -> bool:
        return type(value) in (int, bool, str, type(None)) or (type(value) is float and math.isfinite(value))

    return {name: value if is_json(value) else as_code(value) for name, value in settings.items()}


def _line(loc: Location | None) -> Data:
    return {"line": loc.line if loc else None, "helper": loc.function if loc and loc.caller else None}


def _access(report: Any) -> Data:
    return {**_line(report.loc), "tile": report.tile, "kind": report.kind, "instruction": report.instruction}


def _timings(report: Report) -> list[Data]:
    """Those that come from a GPU."""
    return report.part("benchmark").get("points", [])[1:] if "benchmark" in report.explorable.parts else []


def _sentences(report: Report, verdict: Verdict) -> list[str]:
    headline, *rest = verdict.sentences()
    return [headline, *(f"{point['text']}." for point in _timings(report)[:1]), *rest]


def _verdict(report: Report, verdict: Verdict) -> Data:
    return {
        "sentences": _sentences(report, verdict),
        "gpu": verdict.gpu.name,
        "is_fitted": verdict.is_fitted,
        "is_floor": verdict.is_floor,
        "seconds": float(verdict.seconds),
        "limit_seconds": float(verdict.limit_seconds),
        "flops": float(verdict.flops),
        "bytes": float(verdict.bytes),
        "bound": verdict.bound,
        "units": dict(verdict.units),
        "rest": [{"cause": part.text, "share": part.share, **_line(part.loc)} for part in verdict.rest],
        "lines": [{**_line(loc), "share": share} for loc, share in verdict.lines.items()],
        "timings": [{key: point[key] for key in ("origin", "gpu", "seconds")} for point in _timings(report)],
    }


def _finding(found: Diagnostic, verdict: Verdict | None) -> Data:
    return {
        "code": found.code,
        "severity": found.severity,
        "message": found.message,
        "file": found.loc.file if found.loc else None,
        **_line(found.loc),
        "source": found.loc.text.strip() if found.loc else None,
        "tile": found.tile,
        "saves_seconds": float(verdict.saving(found)) if verdict and found.cost is not None else None,
        "fixes": [
            {
                "description": fix.description,
                "changes": _plain(fix.changes),
                "edit": fix.edit and asdict(fix.edit),
                "gain": fix.gain,
                "cost": fix.cost,
            }
            for fix in found.fixes
        ],
    }


def as_text(record: Data) -> str:
    blocks = [[record["call"], *[record.get("caveat", "")] * ("caveat" in record)]]
    blocks[0] += _wrapped(record["verdict"]["sentences"] if record["verdict"] else [], _WIDTH)
    chip = record.get("chip", {"sm": "SM", "allocator": "ptxas"})
    if resources := record["resources"]:
        rows = [
            ["registers", resources["registers_estimate"], "predicted"],
            ["registers", resources["registers"], chip["allocator"]],
            ["bytes spilled", resources["spill_bytes"], chip["allocator"]],
            ["bytes of shared memory", resources["shared_bytes"], "compiler"],
            ["threads", resources["threads"], "compiler"],
            [f"blocks per {chip['sm']}", resources["blocks_per_sm"], "predicted"],
        ]
        blocks.append(_table(rows[resources["registers_estimate"] is None :]))
    for key, title, count in (
        ("shared_accesses", "Shared", "wavefronts"),
        ("global_accesses", "Global", "sectors"),
    ):
        columns = ["line", "tile", "kind", "instruction", count, "ideal"]
        named = ({**each, "tile": each["tile"] or "(unnamed)"} for each in record[key])
        if rows := [[_line_text(each), *(each[column] for column in columns[1:])] for each in named]:
            blocks.append([f"{title} memory (predicted)", *_table([columns, *rows])])
    blocks += [_finding_text(found) for found in record["findings"]] or [["No findings."]]
    return "\n\n".join("\n".join(block) for block in blocks) + "\n"


def _wrapped(sentences: list[str], width: int) -> list[str]:
    return [line for each in sentences for line in textwrap.wrap(each, width, subsequent_indent="  ")]


def summary_text(report: Report) -> str:
    """What the explorer opens with, which waits for no tool."""
    summary, verdict = report.part("summary"), report.verdict if "point" in report.part("verdict") else None
    figures = [[f["name"], f["text"], f["origin"]] for f in summary["figures"] if f["value"] is not None]
    assumed = " ".join(f"{name}={length}" for name, length in summary["assumed"].items())
    blocks = [[summary["call"], *[f"assuming {assumed}"] * bool(assumed)], _table(figures)]
    blocks[0] += filter(None, [summary.get("caveat")])
    blocks[0] += _wrapped(_sentences(report, verdict) if verdict else [], _NARROW)
    for found in summary["findings"]:
        where = f"line {found['line']}: " if found["line"] else ""
        message = textwrap.wrap(found["message"], _NARROW, initial_indent="  ", subsequent_indent="  ")
        blocks.append([f"{where}{found['severity']} [{found['code']}]", *message])
    blocks += [["No findings."]] * (not summary["findings"])
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _line_text(access: Data) -> str:
    return f"{access['line'] or '?'}" + (f" in {access['helper']}" if access["helper"] else "")


def _table(rows: list[list[Any]]) -> list[str]:
    texts = [
        ["?" if entry is None else f"{entry:,}" if isinstance(entry, int) else entry for entry in row]
        for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    aligns = [
        ">" if any(isinstance(entry, int) for entry in column) else "<" for column in zip(*rows, strict=True)
    ]
    return [
        "".join(
            f"  {text:{align}{width}}" for text, align, width in zip(row, aligns, widths, strict=True)
        ).rstrip()
        for row in texts
    ]


def _finding_text(found: Data) -> list[str]:
    def wrapped(text: str) -> list[str]:
        return textwrap.wrap(
            text, _WIDTH, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False
        )

    where = f"{found['file']}:{found['line']}: " if found["file"] else ""
    lines = [f"{where}{found['severity']} [{found['code']}]"]
    lines += [f"    {found['source']}"] if found["source"] else []
    lines += wrapped(found["message"])
    for fix in found["fixes"]:
        lines += wrapped(f"Fix: {fix['description']}: {fix['gain']}; {fix['cost']}")
        for sign, side in (("-", "old"), ("+", "new")) if fix["edit"] else ():
            lines += [f"    {sign} {line}" for line in fix["edit"][side]]
    return lines
