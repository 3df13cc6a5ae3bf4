"""Counts the test cases in Bazel's build event files, and fails if any did."""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree


def outcomes(events: Path) -> Iterator[bool]:
    """Whether each case passed. A program that fails outside any case counts as one."""
    for line in events.read_text().splitlines():
        result = json.loads(line).get("testResult")
        if result is None:
            continue
        cases = [
            case.find("failure") is None and case.find("error") is None
            for output in result.get("testActionOutput", [])
            if output["name"] == "test.xml"
            for case in ElementTree.parse(unquote(urlparse(output["uri"]).path)).iter("testcase")
            if case.find("skipped") is None
        ]
        yield from cases
        if result["status"] != "PASSED" and all(cases):
            yield False


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--failed-stages", type=int, required=True)
    parser.add_argument("events", type=Path, nargs="+")
    args = parser.parse_args()
    results = [outcome for events in args.events for outcome in outcomes(events)]
    failed = max(results.count(False), args.failed_stages)
    print(f"{results.count(True)} passed, {failed} failed")
    return 1 if failed or not results else 0


if __name__ == "__main__":
    sys.exit(main())
