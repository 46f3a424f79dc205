"""The test of whether a compilation is still current, which runs at every launch."""

from __future__ import annotations

import keyword
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from tileexplore.errors import Location
from tileexplore.lang.frontend.variables import MISSING
from tileexplore.lang.guards.places import (
    Place,
    entry,
    field,
    is_same,
    items,
    own,
)
from tileexplore.lang.guards.replays import Replay

_MOST_UNPACKED = 64


class Watch(NamedTuple):
    place: Place
    value: Any
    loc: Location | None


def straight_line_test(watches: Iterable[Watch], replays: Iterable[Replay]) -> Callable[[], bool]:
    """Generated code with no loop in it, for speed."""
    objects: dict[str, Any] = {"is_same": is_same}

    def hold(thing: Any) -> str:
        objects[name := f"k{len(objects)}"] = thing
        return name

    lines = []
    for (reader, owner, name), value, _ in watches:
        at, is_there = hold(owner), value is not MISSING
        if reader is items and type(owner) in (list, dict) and len(value) <= _MOST_UNPACKED:
            pairs = [(f"item{k}", item) for k, item in enumerate(value)]
            source = f"*{at}, *{at}.values()" if type(owner) is dict else at
            lines.append(f"[{', '.join(found for found, _ in pairs)}] = {source}")
        elif reader is entry or reader is own:
            table = at if reader is entry else f"{at}.__dict__"
            if not is_there:
                lines.append(f"if {hold(name)} in {table}: return False")
            pairs = [(f"{table}[{hold(name)}]", value)] * is_there
        elif reader is field and is_there and name.isidentifier() and not keyword.iskeyword(name):
            pairs = [(f"{at}.{name}", value)]
        else:
            pairs = [(f"{hold(reader)}({at}, {hold(name)})", value)]
        for found, expected in ((found, hold(item)) for found, item in pairs):
            lines.append(f"if (x := {found}) is not {expected} and not is_same(x, {expected}): return False")
    lines += [f"if not {hold(replay.holds)}(): return False" for replay in replays]
    body = "".join(f"    {line}\n" for line in lines)
    # If a read fails now, compiling again reports it at the user's line.
    exec(f"def is_current():\n  try:\n{body}    return True\n  except Exception:\n    return False", objects)
    return objects["is_current"]
