"""The data of the tabs that any kernel can have. It is made from records, so nothing here imports the IR."""
