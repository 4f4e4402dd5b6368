"""A bar chart of speeds relative to the official Python SDK, as SVG."""

COLOURS = {"mcpkit": "#0969da", "typescript": "#bf8700", "fastmcp": "#8250df", "mcp": "#6e7781"}
LEFT, WIDTH, BAR = 260, 410, 13


def draw(rows: dict[str, dict[str, float]], names: dict[str, str]) -> str:
    """`rows` has times by measure and contender. Each measure has its own scale."""
    parts, y = [], 44
    for index, (name, colour) in enumerate(COLOURS.items()):
        x = 12 + index * 180
        parts.append(f'<rect x="{x}" y="12" width="12" height="12" fill="{colour}"/>')
        parts.append(f'<text x="{x + 18}" y="22">{names[name]}</text>')
    for title, times in rows.items():
        speeds = {name: times["mcp"] / times[name] for name in COLOURS}
        parts.append(f'<text x="12" y="{y + 2 * BAR + 4}">{title.replace("`", "")}</text>')
        for name, speed in speeds.items():
            width = max(1, round(WIDTH * speed / max(speeds.values())))
            box = f'x="{LEFT}" y="{y}" width="{width}" height="{BAR - 2}"'
            parts.append(f'<rect {box} fill="{COLOURS[name]}"/>')
            parts.append(f'<text x="{LEFT + width + 5}" y="{y + BAR - 3}">{speed:.1f}×</text>')
            y += BAR
        y += BAR
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="730" height="{y}" '
        'font-family="sans-serif" font-size="12">\n<rect width="100%" height="100%" fill="#fff"/>\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )
