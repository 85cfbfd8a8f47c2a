"""Progress bars that leave the rest of the process alone."""

from threading import RLock

from tqdm import tqdm


class ProgressBar(tqdm):
    """A tqdm bar without its multiprocessing lock and its monitoring thread.

    tqdm makes both even for a hidden bar, and that lock fixes the start method.
    """

    monitor_interval = 0


ProgressBar.set_lock(RLock())
