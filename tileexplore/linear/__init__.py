"""The compiler's one layout type: a map from mixed-radix digits to coordinates (`digits`), also in SymPy.

It lies below `hardware`, `layout` and `ir`, and imports none of them.
"""
