"""Prints the test accuracy of `tnframe train` on `digits`, and on data given as paths."""

import sys
import time
from pathlib import Path

from tests.benchmarks.timing import in_own_process, print_row

if __name__ == "__main__":
    print_row("Data", "Options", "Test accuracy, %", "Whole command, s")
    print_row(*["---"] * 4)
    runs = [(path, options) for options in ("--size 8 --crop 20", "") for path in sys.argv[1:]]
    for source, options in [("digits", ""), *runs]:
        started = time.perf_counter()
        result = in_own_process("tnframe", "train", source, "--json", *options.split())
        seconds = round(time.perf_counter() - started)
        print_row(Path(source).stem, options, f"{100 * result['test_accuracy']:.2f}", seconds)
