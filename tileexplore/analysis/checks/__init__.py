"""Diagnostics: `asserts`, `bounds` (proved by `misses`), `coalescing` and bank `conflicts`.

`proposals` writes their candidate fixes, `edits` applies one to a copy of the source, and `words` has what
their messages share. It may import `subject`, `memory`, `walker`, `effects` and the layers below `analysis`.
"""
