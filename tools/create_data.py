"""The same as `gfpp convert`."""

import sys

from gaussianfusion.cli import main

if __name__ == "__main__":
    sys.exit(main(["convert", *sys.argv[1:]]))
