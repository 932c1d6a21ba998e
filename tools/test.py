"""The same as `gfpp test`."""

import sys

from gaussianfusion.cli import main

if __name__ == "__main__":
    sys.exit(main(["test", *sys.argv[1:]]))
