"""The ipywidgets controls above a live explorer. Only this file needs ipywidgets."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import ipywidgets

from tileexplore.views.explorer.controls import Control, Settings
from tileexplore.views.explorer.variants import Variants


class ControlBar:
    """`on_move(name=value)` is called when the user moves a control."""

    def __init__(self, variants: Variants, on_move: Callable[..., Any], view: Any) -> None:
        self._variants, self._on_move = variants, on_move
        self._widgets: dict[str, tuple[list[str], Any]] = {}
        self._is_following = False
        self._row = ipywidgets.Box().add_class("te-controls")
        self.box = ipywidgets.VBox([self._row, view]).add_class("te-live")

    def follow(self, controls: Sequence[Control], settings: Settings) -> None:
        """Shows these controls at these settings, and calls nobody back."""
        self._is_following = True
        try:
            self._row.children = [self._widget(control, settings[control.name]) for control in controls]
        finally:
            self._is_following = False

    def _widget(self, control: Control, value: Any) -> Any:
        name, values = control.name, list(control.values)
        labels = [self._variants.label(name, value) for value in values]
        shown, widget = self._widgets.get(name) or ([], None)
        if widget is not None and shown == labels:
            widget.index = control.position(value)
            return widget
        if widget is not None:
            widget.close()
        kind = ipywidgets.SelectionSlider if control.is_slider else ipywidgets.Dropdown
        widget = kind(options=labels, index=control.position(value), description=name)
        widget.observe(
            lambda change: self._is_following or self._on_move(**{name: values[change.new]}), "index"
        )
        self._widgets[name] = labels, widget
        return widget
