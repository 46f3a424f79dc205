"""LLVM for Intel's chips. It makes SPIR-V, which Intel's ocloc compiles. No GPU has run any of it."""
