"""Finds the source of a kernel and the line of a call, in files and in notebook cells.

It imports nothing else from `lang`, and never IPython.
"""
