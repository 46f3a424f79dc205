"""What a workload is: our launches, a float32 reference, and peers."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor

Run = Callable[[], object]
Comparisons = Iterator[tuple[str, Tensor, Tensor]]
TOLERANCE = 1e-2  # of the reference's norm; one rounding to bfloat16 takes a fifth of it


class WrongResult(Exception):
    pass


@dataclass
class Case:
    launches: list[partial]  # our kernels with their arguments, in order
    outputs: list[Tensor]  # every element must be written
    compare: Callable[[], Comparisons]  # a label, part of a result, and its reference
    peers: dict[str, Run]  # torch's way, or a bound: timed, but not checked
    triton: Callable[[], dict[str, Run]] = dict  # these write our outputs, and are checked as we are
    sums: list[Tensor] = field(default_factory=list)  # zeroed in each run, and that is timed
    finish: Run = lambda: None  # torch's part of each run, timed too
    restore: Run = lambda: None  # undoes work in place before a check

    def whole(self, *steps: Run) -> Run:
        """The steps, with the work that comes before and after them."""

        def run() -> None:
            for tensor in self.sums:
                tensor.zero_()
            for step in steps:
                step()
            self.finish()

        return run

    def ours(self, backend: str) -> Run:
        return self.whole(*(partial(launch, backend=backend) for launch in self.launches))

    def check(self, run: Run) -> None:
        self.restore()
        for output in self.outputs:
            output.fill_(math.nan)
        run()
        if not all(output.isfinite().all() for output in self.outputs):
            raise WrongResult("an output is not all written, or not finite")
        for label, result, reference in self.compare():
            if result.shape != reference.shape:
                raise WrongResult(f"{label} has the shape {result.shape}, not {reference.shape}")
            error = float((result.float() - reference).norm() / reference.norm())
            if not error <= TOLERANCE:
                raise WrongResult(f"{label} is off by {error:.2g} of its norm")

    def findings(self) -> list[str]:
        """The codes of our warnings and errors, with those that come from ptxas."""
        compiled = [launch.func.compile(*launch.args, **launch.keywords).finish() for launch in self.launches]
        return sorted(
            {found.code for one in compiled for found in one.diagnostics if found.severity != "note"}
        )


def normal(*shape: int, std: float = 1.0) -> Tensor:
    return torch.empty(shape, dtype=torch.bfloat16).normal_(std=std)


def sample(extent: int, count: int = 3) -> list[int]:
    """The first and last indices, and some at random."""
    return sorted({0, extent - 1, *torch.randperm(extent)[: count - 2].tolist()})


def attend(q: Tensor, k: Tensor, v: Tensor, scale: float, causal: bool = False) -> Tensor:
    scores = q.float() @ k.float().mT * scale
    if causal:
        scores = scores + torch.full_like(scores, -math.inf).triu(1)
    return scores.softmax(-1) @ v.float()


def copy_of(tensors: Sequence[Tensor]) -> Run:
    """A bound: a copy that moves as many bytes as reading or writing each tensor once."""
    source, target = torch.empty(2, sum(tensor.nbytes for tensor in tensors) // 512 * 64)
    return lambda: target.copy_(source)
