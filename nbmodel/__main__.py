"""The process behind the `nbmodel` command. On a small model, most of its time goes to starting and ending."""

import atexit
import gc
import os
import sys


def run() -> None:
    # Imports make many objects and no garbage, and what is left at the end goes with the process.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if sys.argv[1:2] != ["lab"]:  # Its kernels inherit the environment.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from nbmodel.cli import main

    main()


if __name__ == "__main__":
    run()
