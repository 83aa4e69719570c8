"""Serve the demo: python app.py [--port N]"""

import sys

from handkb.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main(["demo", *sys.argv[1:]]))
