"""Pictures of layouts and kernels. Python builds plain data, and the modules in static/ draw it.

`view` is the base of them all, and `show` finds an object's view. The files here draw layouts; `explorer/`,
`sweep/` and `mesh/` draw kernels, and `notebook/` keeps them alive in a cell. They may import any other
package, but Jupyter's only in `lab` and `notebook/wire`, and matplotlib only when a figure is asked for.
"""
