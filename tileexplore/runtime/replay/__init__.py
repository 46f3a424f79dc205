"""`te.replay`: the values inside one block, where the outputs differ from a reference, and who wrote them.

inputs   copies of a call's arguments, and what the reference gives for them
sites    the values of the source that can be asked for
block    one block's run, with every value kept
survey   the outputs, computed a budget of blocks at a time
errors   an output beside its reference
replay   the object that joins those

It interprets the front end's IR, where every line and iteration is as the user wrote it.
"""
