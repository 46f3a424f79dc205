"""Code generators: each prints one stage of the IR, and builds machine code from the text.

`generators` lists them, and each has a folder. They import `ir` and below, and no pass.
"""
