"""The coordinate algebra: where an element lives, and which thread holds it."""
