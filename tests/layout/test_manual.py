import doctest
from pathlib import Path


def test_the_manuals_examples_give_what_it_says():
    manual = Path(__file__).parents[2] / "docs" / "layouts.md"
    failed, attempted = doctest.testfile(str(manual), module_relative=False, verbose=False)
    assert attempted and not failed
