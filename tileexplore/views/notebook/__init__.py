"""A view's life in a notebook. `cells` knows the front end and the running cell, `wire` carries messages, and
`display` puts a view in a cell and keeps its saved copy up to date. static/ has the browser's side.

JupyterLab prefers a widget's reference to the HTML beside it, even when the widget is long gone. So a view's
output is HTML alone, and it finds its wire, a widget that is never displayed, by name.
"""
