"""Tracks the globals, closures and objects that a compilation read, to compile again when they change.

The front end calls `watch.Guards`, and each launch calls the test that `current` makes. Of the front end,
this imports only `variables`.
"""
