"""Makes the tables and the chart of docs/performance.md from the rows in `results/`.

A table follows a comment that names its machine and section, and may name the sizes to show:
`<!-- H100 kernels 3840x2160 8192x8192 -->`. The chart needs Matplotlib.
"""

import re
from collections import defaultdict
from pathlib import Path

from measure import Row, duration, load

DOCS = Path(__file__).parents[1] / "docs"
TABLE = re.compile(r"<!-- (.+) -->\n(?:\|.*\n)*")
SIZE = "8192x8192"
# Each panel's title, and the machine, section and case whose rows it shows.
PANELS = {
    "Kernel, int16 to float32, H100": ("H100", "kernels", "int16 to float32, l1"),
    "sobel(gpu_array), H100": ("H100", "gpu_calls", "CuPy, int16 to uint16"),
    "sobel(gpu_array, smooth=2), H100": ("H100", "gpu_calls", "CuPy, int16 to uint16, sigma 2"),
    "sobel(numpy_array), 2 cores of a Zen 5": ("EPYC", "cpu_calls", "int16 to uint16, l1"),
}


def times(ratio: float) -> str:
    return f"{ratio:#.2g}x" if ratio < 9.95 else f"{ratio:.0f}x"


def table(comment: re.Match[str]) -> str:
    machine, section, *sizes = comment[1].split()
    cases: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in load(machine)[section]:
        if not sizes or row.size.replace(" ", "") in sizes:
            cases[row.case, row.size].append(row)
    lines = [f"<!-- {comment[1]} -->", "| case | size | time | speed beside |", "|---|---|---|---|"]
    for (case, size), rows in cases.items():
        peers = "; ".join(f"{times(row.theirs / row.ours)} {row.peer}" for row in rows if row.peer)
        lines.append(f"| {case} | {size} | {duration(rows[0].ours)} | {peers} |")
    return "\n".join([*lines, ""])


def chart() -> None:
    import matplotlib.pyplot as plt

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "sobelgl", "font.size": 10})
    panels = {
        title: [row for row in load(machine)[section] if (row.case, row.size) == (case, SIZE)]
        for title, (machine, section, case) in PANELS.items()
    }
    heights = [len(rows) + 1 for rows in panels.values()]
    figure, axes = plt.subplots(
        len(panels), figsize=(8, 5), height_ratios=heights, layout="constrained"
    )
    for panel, (title, rows) in zip(axes, panels.items(), strict=True):
        seconds = {"sobelgl": rows[0].ours} | {row.peer: row.theirs for row in rows}
        bars = panel.barh(
            list(seconds), seconds.values(), color=["#e08a00"] + ["#9aa0aa"] * len(rows)
        )
        panel.bar_label(bars, list(map(duration, seconds.values())), padding=4)
        panel.set_title(f"{title}, {SIZE}", loc="left", fontweight="bold", fontsize=10)
        panel.set(xticks=[], xlim=(0, 1.15 * max(seconds.values())))
        panel.invert_yaxis()
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    page = DOCS / "performance.md"
    page.write_text(TABLE.sub(table, page.read_text("utf-8")), "utf-8")
    chart()
