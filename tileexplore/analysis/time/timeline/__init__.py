"""What one block does over time. `rings` gives the order of its slots. `steps` prices each role's work,
`model` runs that on `clock`, and `idle` says why the tensor cores wait.
"""
