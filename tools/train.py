"""The same as `gfpp train`."""

import sys

from gaussianfusion.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
