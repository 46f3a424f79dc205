"""Runs anyone's PTX on the CPU, under the checks of `sim.checked`.

text/          reads a module
flow, decoding, programs turn a kernel into steps, in an order in which lanes reconverge
instructions/  what each instruction does
launch, arguments, sampling   bind a call, and choose the blocks to run
state, scheduler   a batch of blocks that step together, each lane at its own place in the program
memory, shadows, ordering   the state spaces, and what happens before what
trace          the accesses that ran, as records

A register holds one NumPy array for all the lanes of a batch, so an instruction costs about one NumPy call.
"""

from tileexplore.sim.checked.global_memory import Argument
from tileexplore.sim.ptx.arguments import TensorMap
from tileexplore.sim.ptx.decoding import Unsupported
from tileexplore.sim.ptx.launch import Result, run
from tileexplore.sim.ptx.programs import Program, program
from tileexplore.sim.ptx.text.parser import parse
from tileexplore.sim.ptx.text.syntax import Address, Function, Instruction, Module, Variable

__all__ = [
    "Address",
    "Argument",
    "Function",
    "Instruction",
    "Module",
    "Program",
    "Result",
    "TensorMap",
    "Unsupported",
    "Variable",
    "parse",
    "program",
    "run",
]
