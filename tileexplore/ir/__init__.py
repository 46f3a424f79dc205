"""One SSA intermediate representation, shared by the Graph, Schedule, Tile and Thread stages."""
