import subprocess
import sys


def test_a_bar_leaves_the_start_method_open_and_starts_no_thread():
    code = """
import multiprocessing, threading
from skherd._progress import ProgressBar
for hidden in (True, False):
    assert list(ProgressBar(range(3), disable=hidden)) == [0, 1, 2]
assert multiprocessing.get_start_method(allow_none=True) is None
assert threading.active_count() == 1
"""
    subprocess.run([sys.executable, "-c", code], check=True)
