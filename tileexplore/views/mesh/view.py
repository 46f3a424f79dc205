"""What `te.show` gives for a tensor on a mesh, and for a kernel that was compiled for one."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from tileexplore.analysis.mesh.sites import FLAG_OPS
from tileexplore.analysis.mesh.trace import Trace
from tileexplore.analysis.time.rates import FITTED_GPUS
from tileexplore.distributed.mesh import MeshTensor
from tileexplore.errors import ArgumentError
from tileexplore.hardware.links import Link, Links, find_links
from tileexplore.hardware.targets import gpu_of
from tileexplore.ir.types import TensorType
from tileexplore.runtime.arguments.meshes import count_ranks, mesh_text
from tileexplore.runtime.arguments.spec import Spec
from tileexplore.runtime.callsite import pointing_at_caller
from tileexplore.runtime.compiled import CompiledKernel
from tileexplore.views.mesh.placement import access_maps, tensor_data
from tileexplore.views.mesh.scaling import axes_of, figures, scaling_data, trace_of
from tileexplore.views.mesh.timeline import deadlock_data, source_data, timeline_data
from tileexplore.views.show import view_of
from tileexplore.views.view import Data, View, preformatted
from tileexplore.views.words import counted

_STATIC = Path(__file__).parent / "static"


@view_of.register(Spec | MeshTensor)
def _show_tensor(tensor: Spec | MeshTensor, /, title: Any = "tensor", **options: Any) -> View:
    with pointing_at_caller():
        if options:
            raise ArgumentError(f"show takes only title for a tensor on a mesh, got {min(options)}")
        if (part := tensor.part if isinstance(tensor, Spec) else tensor._part) is None:
            raise ArgumentError("show takes a spec that lies on a mesh: make it with te.distributed.spec")
    shape = tensor.extents if isinstance(tensor, Spec) else tensor.shape
    data = tensor_data(str(title), shape, tensor.dtype, part.axes, part.sharding, part.is_symmetric)
    detail = f"{data['type']} on each rank of the mesh {mesh_text(part.axes)}; {data['place']}"
    rank = tensor.mesh.rank if isinstance(tensor, MeshTensor) else None
    shown = {"tensor": data, "axes": part.axes, "detail": detail, "rank": rank}
    return View(_STATIC / "placement.js", shown, f"{title}: {detail}")


class MeshView(View):
    """`print` gives its figures as text."""

    def __str__(self) -> str:
        data = self.data
        lines = [f"{data['title']} {data['detail']}"]
        lines += [f"rank {entry['rank']} {entry['text']}" for entry in data["deadlock"]]
        lines.append(f"{'mesh':>8}{'predicted':>14}{'no overlap':>14}{'hidden':>8}{'sent by a rank':>16}")
        for row in data["scaling"] or [data["figures"]]:
            text = f"  {row['problem']}" if "problem" in row else _row_text(row)
            lines.append(f"{row['mesh']:>8}{text}")
        return "\n".join([*lines, *data["notes"]])

    def _still(self) -> str:
        return preformatted(str(self))


def _row_text(row: Data) -> str:
    hidden = "-" if row["hidden"] is None else f"{row['hidden']:.0%}"
    return f"{row['time']:11,.1f} µs{row['serial']:11,.1f} µs{hidden:>8}{row['sent'] / 1e6:13,.2f} MB"


def show_kernel(
    compiled: CompiledKernel,
    /,
    links: Any = "nvlink",
    scaling: Any = None,
    meshes: Any = None,
    **options: Any,
) -> MeshView:
    with pointing_at_caller():
        if options:
            raise ArgumentError(
                f"show takes links, scaling and meshes for a kernel on a mesh, got {min(options)}: "
                "give constants and options to `compile`"
            )
        if scaling is None and meshes is not None:
            raise ArgumentError("meshes needs scaling, a function from a mesh to the kernel's arguments")
        links, axes = find_links(links), axes_of(compiled)
        trace = trace_of(compiled, links)
        rows = [] if scaling is None else scaling_data(compiled, scaling, meshes, links, trace)
    names = [param.name for param in compiled.graph.module.region.ops[0].region.params]
    data = {
        "title": compiled.source.name,
        "detail": f"on {counted(count_ranks(axes), 'rank')} {mesh_text(axes)}",
        "axes": axes,
        "node": links.node_size,
        "figures": {"mesh": "×".join(str(length) for _, length in axes), **figures(trace)},
        "tensors": _tensors(compiled, trace, names),
        **source_data(trace, names, compiled.graph.sources),
        **timeline_data(trace),
        "deadlock": deadlock_data(trace, names),
        "scaling": rows,
        "guesses": [f"Line {op.loc.line}: {why}." if op.loc else why for op, why in trace.guesses.items()],
        "notes": _notes(compiled, trace, links),
    }
    return MeshView(
        _STATIC / "mesh.js", data, f"{data['title']} {data['detail']}: predicted traffic and time"
    )


def _tensors(compiled: CompiledKernel, trace: Trace, names: list[str]) -> list[Data]:
    found, axes = [], axes_of(compiled)
    flags = {site.tensor for site in trace.sites if site.op.name in FLAG_OPS}
    for place, parameter in enumerate(compiled.parameters):
        if isinstance(type := parameter.type, TensorType):
            shape, symmetric = trace.shapes[place], type.space == "mesh"
            data = tensor_data(names[place], shape, type.dtype, axes, parameter.sharding, symmetric)
            data["place"] += ", flags" if place in flags else ""
            found.append(data | {"maps": access_maps(trace, place)})
    return found


def _link_text(link: Link) -> str:
    return f"{link.name}, {link.bandwidth / 1e9:,.4g} GB/s each way and {link.latency * 1e6:.3g} µs"


def _notes(compiled: CompiledKernel, trace: Trace, links: Links) -> list[str]:
    gpu = gpu_of(compiled.target)
    is_published = links.inside.is_published or links.between.is_published
    notes = [
        f"Within a node of {links.node_size}: {_link_text(links.inside)}.",
        f"Between nodes: {_link_text(links.between)}.",
        "Every time is predicted, and no link speed was measured."
        + " Named links have their makers' published peaks, and NCCL's latencies." * is_published,
        f"Work is priced by the time model, for the {gpu.name}. Flags start at zero.",
    ]
    if gpu.name not in FITTED_GPUS:
        notes.append(f"The model is not fitted to the {gpu.name}: it has only that GPU's published figures.")
    if trace.largest_batch > 1:
        notes.append(
            f"Tiles that are alike are timed in batches of up to {trace.largest_batch}. Bytes are exact."
        )
    return notes
