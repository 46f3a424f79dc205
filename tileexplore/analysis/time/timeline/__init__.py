"""What one block does over time. `rings` gives the order of its stages. `steps` prices each role's work,
`model` runs that on `clock`, and `idle` says why the tensor cores wait.

It may import the rest of `analysis`, but not `mesh`.
"""
