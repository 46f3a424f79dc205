"""LLVM for AMD's chips. It makes the machine code itself, and no GPU has run any of it."""
