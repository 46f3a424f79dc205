"""Measured timelines. `run` launches the instrumented twin that `twin` builds and reads, and gives a `Trace`.

`launch` holds the readings, `spans` turns them into timelines, `storage` saves and loads them, and `perfetto`
exports them. `copies` traces in the worker. `matching` says which compilation a trace is of, and finds those
in recorded/. It may import `bench.timing`, `bench.recorded`, `bench.worker`, and all below `bench`.
"""
