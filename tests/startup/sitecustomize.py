"""Every Python process of a test run starts with this, since conftest.py puts its folder on PYTHONPATH."""

import gc
import sys

# At the default of 700, a quarter of the run goes on searching live IR and modules for cycles.
gc.set_threshold(200_000, 5, 20)
# jsonschema, which Jupyter imports, would spend seconds on grammars for formats that no notebook uses.
sys.modules["rfc3987_syntax"] = None
