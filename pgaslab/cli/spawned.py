"""Where a PE of `pgaslab run` starts when it cannot be forked. Its argument is its socket."""

import sys

from pgaslab.engine.script import serve

if __name__ == "__main__":
    serve(int(sys.argv[1]))
