"""A view's life in a notebook. `cells` knows the front end and the running cell, `wire` carries messages, and
`copies` says when the saved copy is made again. static/ has the browser's side.

JupyterLab prefers a widget's reference to the HTML beside it, even when the widget is long gone. So there a
live view is two outputs of plain HTML, which find their wire, a widget that is never displayed, by name. The
first is an empty place, in which the view is drawn. The second is its copy: a summary, script and data. That
is replaced as the view changes, so the notebook is saved as last seen, and the reader is not disturbed.
"""
