"""Traces a small pipeline and draws the trace as timeline.svg: python docs/timeline/draw.py"""

import json
import subprocess
import tempfile
from collections import defaultdict
from html import escape
from pathlib import Path

import numpy as np

import pyoffload
import pyoffload_host
from pyoffload.tools import Trace

HERE = Path(__file__).parent
SAXPY = HERE.parents[1] / "examples" / "saxpy"
SIZE = 1 << 22

WIDTH, MARGIN, ROW, CHARACTER = 900, 110, 20, 6.2
COLORS = {"region": "#d5d9e0", "kernel": "#f2b56b", "to_device": "#8fc1e9", "to_host": "#9fd8a9"}


def record(folder: Path) -> Path:
    """Run saxpy on two queues of each of two devices, and return the trace."""
    image = folder / "saxpy.so"
    flags = ["-O2", "-shared", "-fPIC", f"-I{pyoffload_host.include_dir()}"]
    subprocess.run(["cc", *flags, SAXPY / "saxpy.c", "-o", image], check=True)
    packed = pyoffload.pack(image, SAXPY / "prebuilt" / "saxpy.sm_80.cubin")
    with pyoffload.Runtime(simulate="sm_86,host", strict=False) as runtime:
        library = runtime.load(packed)
        pipeline(library)  # Loads the images and fills the pools.
        trace = runtime.attach(Trace(folder / "trace.json"))
        pipeline(library)
    return Path(trace.path)


def pipeline(library: pyoffload.Library) -> None:
    queues = [device.queue() for device in library.devices for _ in range(2)]
    arrays = np.ones((len(queues), 2, SIZE), np.float32)
    for queue, (x, y) in zip(queues, arrays, strict=True):
        saxpy = library.kernel("saxpy", queue.device)
        with queue.device.map(to=[x], tofrom=[y], queue=queue):
            arguments = np.float32(2), x, y, np.int32(SIZE)
            saxpy.launch(*arguments, groups=SIZE // 256, group_size=256, queue=queue)
    for queue in queues:
        queue.close()


def draw(trace: Path) -> str:
    names, begun, tracks = {}, defaultdict(list), defaultdict(list)
    for event in json.loads(trace.read_text())["traceEvents"]:
        ids = event["pid"], event.get("tid")
        if event["ph"] == "M":
            names[ids] = event["args"]["name"]
        elif event["ph"] == "B":
            begun[ids].append(event)
        elif event["ph"] == "E":
            begin = begun[ids].pop()
            if not begun[ids]:
                tracks[ids].append((begin["ts"], event["ts"], begin["cat"], begin["name"]))
    start = min(each[0] for track in tracks.values() for each in track)
    span = max(each[1] for track in tracks.values() for each in track) - start
    scale = (WIDTH - MARGIN - 25) / span

    shapes, y, device = [], 16, None
    for ids, track in sorted(tracks.items()):
        if ids[0] != device:
            device, y = ids[0], y + ROW + 6
            shapes.append(text(8, y - 6, names[device, None], 'font-weight="bold"'))
        shapes.append(text(20, y + 13, names[ids]))
        for begin, end, category, name in track:
            x, width = MARGIN + (begin - start) * scale, max((end - begin) * scale, 1)
            place = f'x="{x:.1f}" y="{y}" width="{width:.1f}" height="{ROW - 2}"'
            color = COLORS.get(category, "#c9b3e0")
            shapes.append(f'<rect {place} fill="{color}" stroke="#555" stroke-width=".4"/>')
            if width > CHARACTER * len(name):
                shapes.append(text(x + 3, y + 13, name))
        y += ROW
    step = next(step for step in (1, 2, 5, 10, 20, 50, 100, 1000) if span / step < 12_000)
    axis = []
    for milliseconds in range(0, int(span / 1000) + 1, step):
        x = MARGIN + milliseconds * 1000 * scale
        axis.append(f'<path d="M{x:.1f} 20V{y}" stroke="#e6e6e6"/>')
        axis.append(text(x, 14, f"{milliseconds} ms", 'text-anchor="middle"'))
    for index, (category, color) in enumerate(COLORS.items()):
        x = MARGIN + index * 100
        shapes.append(f'<rect x="{x}" y="{y + 10}" width="12" height="12" fill="{color}"/>')
        shapes.append(text(x + 17, y + 20, category.replace("_", " ")))
    size = f'width="{WIDTH}" height="{y + 30}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">'
    )
    return "\n".join([head, f'<rect {size} fill="white"/>', *axis, *shapes, "</svg>\n"])


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" {attributes}>{escape(words)}</text>'


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        (HERE / "timeline.svg").write_text(draw(record(Path(scratch))))
