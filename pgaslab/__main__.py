"""`python -m pgaslab` is the `pgaslab` command."""

import sys

from pgaslab.cli import main

if __name__ == "__main__":
    sys.exit(main())
