"""Runs LLVM on the IR that comes in on stdin. It is a script, and imports nothing of the package.

python child.py TRIPLE CPU FEATURES assembly|object 0|3 [LLVM's options]
"""

import sys


def main(triple: str, cpu: str, features: str, kind: str, level: str, *options: str) -> None:
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    for option in options:
        llvm.set_option("llvm", option)
    machine = llvm.Target.from_triple(triple).create_target_machine(
        cpu, features, opt=int(level), reloc="pic", codemodel="default"
    )
    machine.set_asm_verbosity(True)
    module = llvm.parse_assembly(sys.stdin.buffer.read().decode())
    module.data_layout = str(machine.target_data)
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    # The passes before have chosen each loop's shape and each vector's width.
    tuning.loop_unrolling = tuning.loop_interleaving = False
    tuning.loop_vectorization = tuning.slp_vectorization = False
    passes = llvm.create_pass_builder(machine, tuning)
    if int(level):
        passes.getModulePassManager().run(module, passes)
    output = machine.emit_object(module) if kind == "object" else machine.emit_assembly(module).encode()
    sys.stdout.buffer.write(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
