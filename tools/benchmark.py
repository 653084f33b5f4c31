#!/usr/bin/env python3
"""Measures stpt's own trainer and decoder on synthetic data. See docs/performance.md."""

import argparse
import json
import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # As the stpt command does.

from benchmarks import report
from benchmarks.workloads import WORKLOADS

from stpt.device import choose_device
from stpt.errors import reporting_errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--device", help="cpu or cuda; by default, a GPU if there is one")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--updates", type=int, help="updates to time, after the warm-up")
    parser.add_argument("--set", nargs="*", default=[], help="overrides, as for stpt train")
    args = parser.parse_args()
    with reporting_errors():
        result = report.measure(args.workload, choose_device(args.device), args.updates, args.set)
    print(json.dumps(result) if args.json else report.as_text(result))


if __name__ == "__main__":
    main()
