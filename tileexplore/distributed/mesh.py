"""What a rank's function works with: its mesh, and tensors on it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from tileexplore.distributed.arrays import Array, is_torch, to_numpy
from tileexplore.distributed.engine import END, Engine, Shape, refuse_ended, step_text
from tileexplore.distributed.sharding import (
    as_sharding,
    check_flag,
    coordinates,
    is_whole_number,
    window,
)
from tileexplore.dtypes import DType, as_dtype
from tileexplore.errors import ArgumentError
from tileexplore.lang.meshes import MeshAxes
from tileexplore.runtime.arguments.meshes import OnMesh, Part, Sharding, count_ranks, mesh_text, whole_shape
from tileexplore.runtime.arguments.spec import Spec, spec
from tileexplore.runtime.callsite import pointing_at_caller


class Mesh:
    """One rank's handle on its job. `launch` and `join` make it.

    `rank` counts in row-major order up to `size`. `axes` are names, `shape` their lengths, and `coordinates`
    this rank's place along each. A collective method must be called by every rank, in the same order.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.backend, self.rank, self.size = engine.backend, engine.rank, count_ranks(engine.axes)
        self.axes = tuple(name for name, _ in engine.axes)
        self.shape = tuple(length for _, length in engine.axes)
        self.coordinates = coordinates(engine.rank, engine.axes)

    def __repr__(self) -> str:
        return f"<rank {self.rank} of the {self.backend} mesh {mesh_text(self._engine.axes)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Mesh, (_Ended(self.backend, self.rank, self._engine.axes),)

    def symmetric(self, shape: int | Iterable[int], dtype: object, sharding: Any = None) -> MeshTensor:
        """Collective. Zeros of this shape on each rank, which kernels on other ranks can reach.

        With a `sharding`, the ranks' copies are the parts of one whole. The memory lasts as long as the job.
        """
        with pointing_at_caller():
            self._engine.check_usable("the mesh")
            wanted = spec(shape, dtype)
            if wanted.shape != wanted.extents:
                raise ArgumentError(f"a shape needs whole numbers from 0 up, got {shape!r}")
            cuts = None if sharding is None else as_sharding(sharding, len(wanted.shape), self._engine.axes)
            return self._symmetric(wanted, cuts, None)

    def shard(self, array: Any, sharding: Any, symmetric: bool = False) -> MeshTensor:
        """A copy of this rank's part of a whole NumPy or torch array. With `symmetric` it is collective.

        `sharding` has, for each of the array's axes, the mesh axis that cuts it (a name or a number) or None.
        One mesh axis alone cuts the first axis, and None alone cuts nothing.
        """
        with pointing_at_caller():
            engine = self._engine
            engine.check_usable("the mesh")
            check_flag("symmetric", symmetric)
            if not (isinstance(array, np.ndarray) or is_torch(array)) or np.ma.isMaskedArray(array):
                raise ArgumentError(f"expected a NumPy array or a torch tensor, got {type(array).__name__}")
            cuts = as_sharding(sharding, array.ndim, engine.axes)
            mine = array[window(self.rank, array.shape, engine.axes, cuts)]
            wanted = spec(mine.shape, array.dtype)
            if symmetric:
                return self._symmetric(wanted, cuts, mine)
            local = engine.empty(wanted.extents, wanted.dtype)
            engine.write(local, mine)
            return MeshTensor(self, local, Part(engine.axes, cuts, False, engine))

    def barrier(self) -> None:
        """Collective. Returns when every rank has called it, and all their earlier kernels have finished."""
        with pointing_at_caller():
            self._engine.check_usable("the mesh")
            self._engine.barrier("mesh.barrier()")

    def _symmetric(self, wanted: Spec, cuts: Sharding | None, contents: Any) -> MeshTensor:
        engine = self._engine
        engine.meet(step_text("an allocation of a symmetric tensor", wanted, cuts))
        local, peers = engine.symmetric(wanted.extents, wanted.dtype, contents)
        return MeshTensor(self, local, Part(engine.axes, cuts, True, engine, peers))


class JoinedMesh(Mesh):
    """The mesh of a process that something else started. It is a context manager."""

    def close(self) -> None:
        """Collective. Waits for every rank, so that none loses memory that it still uses."""
        if not self._engine.has_ended:
            with pointing_at_caller():
                self._engine.barrier(END)
                self._engine.close()

    def __enter__(self) -> JoinedMesh:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is None:  # after an error the others may never come
            self.close()


class MeshTensor(OnMesh):
    """One rank's part of a tensor on a mesh. Kernels take it as they take any tensor.

    `local` is its memory: a NumPy array in a simulated job, and a torch tensor in a process. `len`, `==`,
    `bool`, `int` and `float` treat it as they would treat its `numpy()`.
    """

    def __init__(self, mesh: Mesh, local: Any, part: Part) -> None:
        super().__init__(local, part)
        self.mesh = mesh

    @property
    def shape(self) -> Shape:
        return tuple(self.local.shape)

    @property
    def dtype(self) -> DType:
        return as_dtype(self.local.dtype)

    @property
    def sharding(self) -> Sharding | None:
        """For each axis, the number of the mesh axis that cuts it. None if it is no part of a whole."""
        return self._part.sharding

    @property
    def is_symmetric(self) -> bool:
        return self._part.is_symmetric

    def __repr__(self) -> str:
        kind = step_text("symmetric tensor" if self.is_symmetric else "tensor", self, self.sharding)
        return f"<{kind}, on rank {self.mesh.rank} of {mesh_text(self._part.axes)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A rank's function may return it: the contents outlive the job."""
        return _detached, (self.mesh, self.numpy(), self.sharding, self.is_symmetric)

    def numpy(self) -> Array:
        """A copy of this rank's part."""
        if not self.mesh._engine.has_ended:
            self.mesh._engine.touch(self.local, writes=False)
        return to_numpy(self.local).copy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a mesh tensor becomes a NumPy array only by a copy: its memory is .local")
        return np.asarray(self.numpy(), dtype)

    def gather(self) -> Array:
        """Collective. The whole of a sharded tensor, as a NumPy array."""
        with pointing_at_caller():
            engine, cuts = self.mesh._engine, self.sharding
            engine.check_usable("the tensor")
            if cuts is None:
                raise ArgumentError(
                    "this tensor has no sharding, so the ranks' copies make no whole: "
                    "give mesh.symmetric a sharding, or read this rank's copy with .numpy()"
                )
            whole = engine.empty(whole_shape(self.shape, engine.axes, cuts), self.dtype)
            engine.all_gather(step_text("gather()", self, cuts), whole, self.local, cuts)
            return to_numpy(whole)

    def __getitem__(self, index: Any) -> MeshTensor:
        """A view, by numbers and slices. It has no sharding, and is symmetric if this tensor is."""
        with pointing_at_caller():
            return MeshTensor(self.mesh, self._view(index), self._part._replace(sharding=None))

    def __setitem__(self, index: Any, value: Any) -> None:
        """Writes a number or an array to this rank's part."""
        with pointing_at_caller():
            self.mesh._engine.check_usable("the tensor")
            target, source = self._view(index), value
            if isinstance(value, MeshTensor):
                value.mesh._engine.check_usable("the value")
                value.mesh._engine.touch(source := value.local, writes=False)
            try:
                if not is_torch(source) or as_dtype(source.dtype) is not self.dtype:
                    source = np.asarray(to_numpy(source) if is_torch(source) else source, self.dtype.dtype)
                if np.broadcast_shapes(source.shape, target.shape) != tuple(target.shape):
                    raise ValueError(f"got shape {tuple(source.shape)}")
            except (TypeError, ValueError, OverflowError) as error:
                raise ArgumentError(
                    f"expected {self.dtype} of shape {tuple(target.shape)}: {error}"
                ) from None
            self.mesh._engine.touch(target, writes=True)
            self.mesh._engine.write(target, source)

    def __iter__(self) -> Any:
        return (self[index] for index in range(len(self)))

    def __len__(self) -> int:
        return len(self.local)

    # Left to Python, `flags[0] == 0` would be false and `flags[0]` true, whatever the element held.

    def __eq__(self, other: object) -> Any:
        return self.numpy() == other

    def __ne__(self, other: object) -> Any:
        return self.numpy() != other

    __hash__ = OnMesh.__hash__

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __int__(self) -> int:
        return int(self.numpy())

    def __float__(self) -> float:
        return float(self.numpy())

    def _view(self, index: Any) -> Any:
        items = index if isinstance(index, tuple) else (index,)
        for item in items:
            is_forward = isinstance(item, slice) and (
                item.step is None or (is_whole_number(item.step) and item.step > 0)
            )
            if not (is_forward or item is ... or is_whole_number(item)):
                raise ArgumentError(
                    f"a mesh tensor takes numbers and forward slices as indices, got {item!r:.60}"
                )
        try:
            return self.local[items if ... in items else (*items, ...)]
        except (IndexError, TypeError) as error:
            raise ArgumentError(f"cannot index a tensor of shape {self.shape}: {error}") from None


class _Ended(NamedTuple):
    """Stands for the engine in a mesh that has left its process."""

    backend: str
    rank: int
    axes: MeshAxes
    has_ended: bool = True

    def check_usable(self, subject: str) -> None:
        refuse_ended(subject)

    def run(self, compiled: Any, call: Any) -> None:
        refuse_ended("a tensor of this call")


def _detached(mesh: Mesh, local: Array, sharding: Sharding | None, is_symmetric: bool) -> MeshTensor:
    return MeshTensor(mesh, local, Part(mesh._engine.axes, sharding, is_symmetric, mesh._engine))
