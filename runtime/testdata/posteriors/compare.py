#!/usr/bin/env python3
"""Time each posterior of this directory beside CmdStan: compare.py BINARY BUILD_DIRECTORY [NAME ...].

CMDSTAN names CmdStan's directory. Times are seconds per 1,000 effective draws of the worst parameter, with warm-up.
"""

import csv
import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCE_DIRECTORY = Path(__file__).resolve().parent
REPORT = """
print(json([(clock() - start_time) * 1000 / min(r.ess), r.converged, r.mean, r.sd]))
write("data.csv", data)
"""


def run_command(arguments, directory):
    return subprocess.run(arguments, cwd=directory, check=True, capture_output=True, text=True).stdout


def time_stan(name, directory):
    """Return the seconds and the posterior means, on the data that the script wrote."""
    with open(directory / "data.csv", encoding="utf-8-sig") as lines:
        rows = list(csv.DictReader(lines))
    data = {key: [json.loads(row[key]) for row in rows] for key in rows[0]}
    (directory / "data.json").write_text(json.dumps({"N": len(rows), **data}))
    cmdstan, outputs = Path(os.environ["CMDSTAN"]), [f"chain{chain}.csv" for chain in range(4)]
    shutil.copy2(SOURCE_DIRECTORY / f"{name}.stan", directory)
    if not (directory / name).exists():
        run_command(["make", "-C", cmdstan, directory / name], directory)
    options = "sample num_samples=5000 id={} random seed=1 data file=data.json output file={}"
    start_time = time.perf_counter()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda chain: run_command([directory / name, *options.format(chain + 1, outputs[chain]).split()], directory), range(4)))
    seconds = time.perf_counter() - start_time
    (directory / "summary.csv").unlink(missing_ok=True)
    run_command([cmdstan / "bin" / "stansummary", "-s", "6", "-c", "summary.csv", *outputs], directory)
    lines = (line for line in (directory / "summary.csv").read_text().splitlines() if not line.startswith("#"))
    parameters = [row for row in csv.DictReader(lines) if not row["name"].endswith("__")]
    return seconds * 1000 / min(float(row["ESS_bulk"]) for row in parameters), [float(row["Mean"]) for row in parameters]


def main():
    binary, directory = Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve()
    directory.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[3:] or sorted(path.stem for path in SOURCE_DIRECTORY.glob("*.inv")):
        (directory / "study.inv").write_text((SOURCE_DIRECTORY / f"{name}.inv").read_text() + REPORT)
        seconds, converged, means, sds = json.loads(run_command([binary, "study.inv"], directory).splitlines()[0])
        stan_seconds, stan_means = time_stan(name, directory)
        difference = max(abs(ours - theirs) / sd for ours, theirs, sd in zip(means, stan_means, sds))
        print(f"{name:13} CmdStan {stan_seconds:7.4f} s  wellposed {seconds:7.4f} s  {stan_seconds / seconds:6.2f}x  "
              f"converged {converged}  means within {difference:.3f} sd", flush=True)


if __name__ == "__main__":
    main()
