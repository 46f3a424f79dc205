"""Questions about IR that change nothing: ranges of integers, what memory ops touch, what is dead.

Passes and analyses both ask them. It imports only the rest of `ir`.
"""
