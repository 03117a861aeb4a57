"""Draws docs/speed.svg from the tables in docs/performance.md. It needs Matplotlib."""

from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"
MICROSECONDS = {"µs": 1, "ms": 1e3}
SIZE = "8192x8192"
# A title for each panel, and the cases whose rows it shows.
PANELS = {
    "Kernel, H100": (
        "int16 to uint16, l1",
        ["device copy", "NPP (writes float32)", "the sample's texture kernel"],
    ),
    "sobel(gpu_array), H100": ("int16 to uint16", ["CuPy ndimage", "PyTorch conv2d"]),
    "Window frame, H100": ("cuda, edges", ["the sample's way"]),
    "sobel(numpy_array), 2 cores": ("int16 to uint16, l1", ["OpenCV"]),
}

lines = (DOCS / "performance.md").read_text("utf-8").splitlines()
rows = [[cell.strip() for cell in line.split("|")[1:6]] for line in lines if f"| {SIZE} |" in line]

plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "sobelgl", "font.size": 10})
heights = [len(peers) + 1 for _, peers in PANELS.values()]
figure, axes = plt.subplots(
    len(PANELS), figsize=(8, 5), height_ratios=heights, layout="constrained"
)
for panel, (title, (case, peers)) in zip(axes, PANELS.items(), strict=True):
    found = [
        next(row for row in rows if row[0].endswith(case) and row[3] == peer) for peer in peers
    ]
    labels = [found[0][2], *(row[4] for row in found)]
    times = [float(label.split()[0]) * MICROSECONDS[label.split()[1]] for label in labels]
    bars = panel.barh(["sobelgl", *peers], times, color=["#e08a00"] + ["#9aa0aa"] * len(peers))
    panel.bar_label(bars, labels, padding=4)
    panel.set_title(f"{title}, {SIZE}", loc="left", fontweight="bold", fontsize=10)
    panel.set(xticks=[], xlim=(0, 1.15 * max(times)))
    panel.invert_yaxis()
    panel.spines[["top", "right", "bottom"]].set_visible(False)
figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})
