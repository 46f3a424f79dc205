"""Measured timelines. `run` launches the instrumented twin that `twin` builds and reads, and gives a `Trace`.

`spans` turns a trace into timelines, `storage` saves and loads it, and `perfetto` exports it. It may import
`bench.timing`, and all below `bench`.
"""
