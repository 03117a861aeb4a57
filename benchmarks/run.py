"""Measures, and writes the rows to CSV: python benchmarks/run.py MACHINE [SECTION ...]

The rows replace those of the same sections in `results/MACHINE.csv`, from which `report.py` makes
the manual's tables. With no section named, it runs all that this machine can.
"""

import os
import sys
from importlib import import_module

from measure import duration, load, save

from sobelgl.engines.cuda.driver import driver_installed

SECTIONS = {
    "kernels": driver_installed(),
    "gpu_calls": driver_installed(),
    "gpu_features": driver_installed(),
    "gpu_automatic": driver_installed(),
    "cpu_calls": True,
    "cpu_features": True,
    "cpu_automatic": True,
    "window": "DISPLAY" in os.environ,
    "browser": True,
    "files": True,
    "startup": "DISPLAY" in os.environ,
}

if not sys.argv[1:] or sys.argv[1] in SECTIONS:
    sys.exit(__doc__)
machine, *sections = sys.argv[1:]
for section in sections or filter(SECTIONS.get, SECTIONS):
    rows = []
    for row in import_module(section).rows():
        beside = f"{row.theirs / row.ours:.2f}x {row.peer}" if row.peer else ""
        print(f"{row.case:<44} {row.size:<16} {duration(row.ours):>8}  {beside}", flush=True)
        rows.append(row)
    save(machine, load(machine) | {section: rows})
