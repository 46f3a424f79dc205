"""Prints pip constraints that hold each dependency at its lower bound, for `make test-oldest`."""

import re
import tomllib
from pathlib import Path

# What Google Colab pins, beyond the dependencies that we name.
COLAB = ["jupyter-client==7.4.9", "traitlets==5.7.1"]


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
    return pins + COLAB


if __name__ == "__main__":
    print(*constraints(), sep="\n")
