"""The barrier checker. `traces` lists the `accesses` of a block on `trials` of arguments, in the iterations
that the `scout` picks by their `dependences`. `hazards` replays that, `checker` gathers the results, and
`findings` puts them in words.

It may import the rest of `analysis` but `time` and `mesh`, and never the pass that inserts barriers.
"""
