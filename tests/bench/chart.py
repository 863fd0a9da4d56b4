"""A result as one SVG chart: a row for each workload, and a panel of bars for each network."""

from collections.abc import Iterator
from html import escape

from .results import Json
from .tables import marks, number

PANELS = {  # network: heading, colour
    "ours": ("bypass4netns", "#0969da"),
    "veth": ("rootful veth", "#57606a"),
    "go": ("Go bypass4netns", "#8c959f"),
    "slirp4netns": ("slirp4netns", "#8c959f"),
    "pasta": ("pasta", "#8c959f"),
}
SECTIONS = {
    "Open connections, between a container and another machine or its host": (
        "out-Gbps in-Gbps roundtrips/s localhost-Gbps"
    ),
    "Open connections, between two containers through a published port": (
        "redis nginx-small nginx-large go-http postgresql"
    ),
    "A new connection for each request": (
        "connects/s accepts/s accepts-16/s connect-busy nginx-proxy go-http-unkept "
        "tls-1ms bridge-connects local/s"
    ),
    "The same to an unpublished port, as a share of the rootless bridge alone": "bridge-stays",
    "A site of five containers, as a share of plain Podman": "podman-site",
    "UDP, with --udp=all": "udp-connected-out udp-unconnected-out",
    "Between two nodes (the others over VXLAN)": "nodes-iperf3 nodes-connects",
}
MARGIN, LABELS, PANEL, NUMBER, ROW, TOP = 16, 236, 140, 37, 20, 88
HOST_AT = 80  # the length of a bar that equals the host
LONGEST = 1.15  # of a bar, in hosts; its label has the whole ratio
INK, FAINT, RED = "#1f2328", "#59636e", "#cf222e"


def _text(x: float, y: float, words: str, colour: str = INK, more: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" fill="{colour}"{more}>{escape(words)}</text>'


def _box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def _bar(x: float, y: int, cell: Json | None, reference: str, colour: str) -> Iterator[str]:
    if not cell or not (figure := cell["against"].get(reference)):
        verdict = cell and cell["verdict"]
        yield _text(x, y + 14, verdict or "not run", RED if verdict else FAINT)
        return
    ratio = figure["median"]

    def place(share: float) -> float:
        return x + NUMBER + HOST_AT * min(share, LONGEST)

    yield _box(place(0), y + 3, HOST_AT, 14, "#eaeef2")
    yield _box(place(0), y + 3, place(ratio) - place(0), 14, colour)
    if spread := figure["spread"]:
        low, high = place(max(ratio * (1 - spread), 0)), place(ratio * (1 + spread))
        yield _box(low, y + 9.5, high - low, 1, INK)
    label = f"{ratio:.2f}" + marks(cell)
    yield _text(x, y + 14, label, RED if cell["failed"] else INK)


def _row(y: int, row: Json, panels: list[str]) -> Iterator[str]:
    yield _text(MARGIN, y + 14, row["title"])
    if rate := row["cells"].get(row["reference"], {}).get("rate"):
        words = number(rate["median"]) + ("/s" if row["unit"] == "/s" else f" {row['unit']}")
        yield _text(LABELS - 14, y + 14, words, FAINT, ' text-anchor="end"')
    for index, name in enumerate(panels):
        cell = row["cells"].get(name) or (row["cells"].get("udp-all") if name == "ours" else None)
        yield from _bar(LABELS + index * PANEL, y, cell, row["reference"], PANELS[name][1])


def draw(result: Json) -> str:
    measured, machine, bold = result["workloads"], result["machine"], ' font-weight="bold"'
    panels = [name for name in PANELS if any(name in row["cells"] for row in measured.values())]
    title = "Throughput as a share of the host's: longer is better"
    key = (
        "A full pale bar is the host. Medians; the thin line is the spread. "
        "* is not switched; ! lost a round."
    )
    parts = [
        _text(MARGIN, 28, title, INK, f' font-size="16"{bold}'),
        _text(MARGIN, 47, key, FAINT),
        _text(LABELS - 14, TOP - 10, "host", FAINT, f' text-anchor="end"{bold}'),
    ]
    for index, name in enumerate(panels):
        heading, colour = PANELS[name]
        colour = colour if name == "ours" else INK
        parts.append(_text(LABELS + index * PANEL, TOP - 10, heading, colour, bold))
    y, width = TOP, max(LABELS + len(panels) * PANEL + MARGIN // 2, 620)
    for heading, names in SECTIONS.items():
        if rows := [measured[name] for name in names.split() if name in measured]:
            parts += [_box(MARGIN, y, width - 2 * MARGIN, 1, "#d1d9e0")]
            parts += [_text(MARGIN, y + 18, heading, INK, bold)]
            y += ROW + 4
            for row in rows:
                parts += _row(y, row, panels)
                y += ROW
            y += 8
    where = f"{machine['cores']} cores of {machine['cpu']}, Linux {machine['kernel']}"
    parts.append(_text(MARGIN, y + 12, f"{where}. Method: bypass4netns-speed(7).", FAINT))
    height = y + 26
    start = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" role="img" '
        f'viewBox="0 0 {width} {height}" font-family="Helvetica, Arial, sans-serif" font-size="12">'
    )
    background = _box(0, 0, width, height, "#ffffff")
    return "\n".join([start, f"<title>{title}</title>", background, *parts, "</svg>\n"])
