"""Register pressure. `liveness` finds the tiles that a thread holds, `model` adds what ptxas takes beside
them, `names` names them, `report` gathers them, and `spills` warns.

It may import `effects` and the layers below `analysis`; `spills` also takes `subject` and `checks`.
"""
