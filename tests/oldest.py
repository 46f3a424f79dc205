"""Prints pip constraints that hold each dependency at its lower bound, for `make test-oldest`."""

import re
import tomllib
from pathlib import Path

# What Google Colab pins beyond the dependencies that we name, and the front end of ipywidgets 7.
OTHERS = ["jupyter-client==7.4.9", "traitlets==5.7.1", "jupyterlab-widgets<3"]


def constraints():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))["project"]
    extras = [
        each for name, extra in project["optional-dependencies"].items() if name != "dev" for each in extra
    ]
    pins = []
    for requirement in project["dependencies"] + extras:
        if not (bound := re.match(r"([\w-]+)>=([\d.]+)", requirement)):
            raise SystemExit(f"{requirement} has no lower bound")
        pins.append(f"{bound[1]}=={bound[2]}")
    return pins + OTHERS


if __name__ == "__main__":
    print(*constraints(), sep="\n")
