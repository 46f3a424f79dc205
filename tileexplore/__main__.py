import sys

from tileexplore.cli import main

sys.exit(main())
