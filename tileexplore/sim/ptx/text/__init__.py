"""PTX as text: `parser` reads a module into the records of `syntax`, and `operands` resolves names."""
