"""Serve the demo in this process, and print what its route says of a photo. `test_slim.py` runs it."""

import sys
from pathlib import Path

from gradio_client import Client, handle_file

from handkb import HandEstimator
from handkb.demo.page import build_page

_, address, _ = build_page(HandEstimator, "default", Path.cwd()).launch(prevent_thread_lock=True, quiet=True)
print(Client(address).predict(handle_file(sys.argv[1]), "default", False, api_name="/predict")[0])
