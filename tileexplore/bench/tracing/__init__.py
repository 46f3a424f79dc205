"""Measured timelines. `run` launches the instrumented twin that `twin` builds and reads, and gives a `Trace`.

`launch` holds the readings, `spans` turns them into timelines, `storage` saves and loads them, and `perfetto`
exports them. It may import `bench.timing`, `bench.recorded`, and all below `bench`.
"""
