"""The functions of the language, one topic a file. Each checks its arguments and adds ops to Graph IR.

They import `ir` and the top modules of `lang`, and never the front end.
"""
