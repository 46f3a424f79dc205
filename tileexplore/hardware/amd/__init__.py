"""AMD's chips, with their LDS rule and their matrix instructions. None has been measured here.

It imports the rest of `hardware`, but not the list of all targets.
"""
