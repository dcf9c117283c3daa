"""Runs each part within its share of eight minutes, and writes the report."""

import collections
import importlib
import json
import os
import platform
import signal
import subprocess
import sys
import time
from pathlib import Path

import pyoffload
from checks.common import command, result

REPORT_VERSION = 1
SECONDS = {"conformance": 220, "openmp": 110, "verdicts": 20, "engine": 50, "speed": 30}


def run_part(name):
    child = subprocess.Popen(
        [sys.executable, "-m", "checks", "--part", name],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        start_new_session=True,
    )
    try:
        output, errors = child.communicate(timeout=SECONDS[name])
    except subprocess.TimeoutExpired:
        os.killpg(child.pid, signal.SIGKILL)
        output, errors = child.communicate()[0], f"it did not end within {SECONDS[name]} s"
    results = [json.loads(line) for line in output.splitlines() if line.startswith('{"name"')]
    if child.returncode:
        results.append(result("the rest", "failed", f"status {child.returncode}: {errors[-4000:]}"))
    return results


def main(path):
    start = time.monotonic()
    report = {
        "version": REPORT_VERSION,
        "pyoffload": pyoffload.__version__,
        "python": platform.python_version(),
        "system": platform.platform(),
        **json.loads(command("devices", "--json").stdout),
        **json.loads(command("plugins", "--json").stdout),
        "passed": False,
        "parts": {},
    }
    path.write_text(json.dumps(report, indent=1))  # Early, in case it cannot be written.
    gpus = [d["name"] for d in report["devices"] if d["kind"] == "gpu" and d["index"] is not None]
    print("GPUs:", ", ".join(gpus) or "none that can launch; the report's plugins say why")
    for name in SECONDS if gpus else ():
        results = report["parts"][name] = run_part(name)
        counts = collections.Counter(each["status"] for each in results)
        print(f"{name:<12}", ", ".join(f"{n} {status}" for status, n in counts.items()), flush=True)
        for each in results:
            if each["status"] not in ("passed", "unsupported"):
                print(f"  {each['status']} {each['name']}: {each['detail'][:300]}")
    statuses = {each["status"] for results in report["parts"].values() for each in results}
    report |= {"passed": "passed" in statuses and "failed" not in statuses}
    report["seconds"] = round(time.monotonic() - start)
    path.write_text(json.dumps(report, indent=1))
    print(f"{'PASSED' if report['passed'] else 'FAILED'} in {report['seconds']} s; see {path}")
    return not report["passed"]


if sys.argv[1] == "--part":
    for found in importlib.import_module(f"checks.{sys.argv[2]}").results():
        print(json.dumps(found), flush=True)
else:
    sys.exit(main(Path(sys.argv[1])))
