"""What a run of a foreign kernel shows.

`counts` traces a launch, and `machine` turns its PTX accesses into those that the SASS makes. `findings` says
what is wrong, and `fixes` tries changes. `bound` gives a floor under its time.
"""
