#!/usr/bin/env python3
"""Measures stpt's own trainer, decoder and commands on synthetic data. See docs/performance.md."""

import argparse
import json

from benchmarks.report import as_text

from stpt.core.errors import reporting_errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=["stpt", "stemm", "s2t", "decode", "pipeline", "scale"])
    parser.add_argument("--device", help="cpu or cuda; by default, a GPU if there is one")
    parser.add_argument("--peers", action="store_true", help="also measure other toolkits")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--updates", type=int, help="updates to time, after the warm-up")
    parser.add_argument("--set", nargs="*", default=[], help="overrides, as for stpt train")
    args = parser.parse_args()

    from benchmarks import decoding, pipeline, scale, training

    from stpt.nn.device import choose_device

    with reporting_errors():
        device = choose_device(args.device)
        if args.workload == "pipeline":
            result = pipeline.measure()
        elif args.workload == "scale":
            result = scale.measure()
        elif args.workload == "decode":
            result = decoding.measure(device, args.peers)
        else:
            result = training.measure(args.workload, device, args.peers, args.updates, args.set)
    print(json.dumps(result) if args.json else as_text(result))


if __name__ == "__main__":
    main()
