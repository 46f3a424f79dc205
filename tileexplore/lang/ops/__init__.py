"""The functions of the language, one topic a file. Each checks its arguments and adds ops to Graph IR.

A name in a file's `__all__` is `te.NAME`. Those of `remote`, `signals` and `transfers` are listed by
`te.distributed`. They import `ir` and the top modules of `lang`, and never the front end.
"""
