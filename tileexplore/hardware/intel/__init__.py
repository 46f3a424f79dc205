"""Intel's chips, with their SLM rule and their matrix instruction. None has been measured here.

It imports the rest of `hardware`, but not the list of all targets.
"""
