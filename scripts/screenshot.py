"""Draws the real program's screen as an SVG, once it shows TEXT.

Usage: screenshot.py TEXT OUT.svg TWINTRACK [ARGUMENT...]
"""

import html
import itertools
import os
import re
import sys
import tempfile
from pathlib import Path

import pyte
from terminal import Terminal, create_environment

COLUMNS, ROWS = 136, 34
CELL_WIDTH, CELL_HEIGHT, MARGIN = 8.4, 17, 14
NO_BREAK_SPACE = "\u00a0"
BACKGROUND = "#14161c"
COLOURS = {
    "default": "#dfe3ec",
    "red": "#ff7b86",
    "green": "#7fd88f",
    "brown": "#f0c674",
    "blue": "#7aa9ff",
    "magenta": "#d89bff",
    "cyan": "#62d6e8",
}


def render_row(screen: pyte.Screen, row: int) -> list[str]:
    elements, column = [], 0
    cells = (screen.buffer[row][x] for x in range(COLUMNS))
    for (fg, bold, dim, reverse), run in itertools.groupby(
        cells, lambda cell: (cell.fg, cell.bold, cell.italics, cell.reverse)
    ):
        text = "".join(cell.data for cell in run)
        x, y, width = MARGIN + column * CELL_WIDTH, MARGIN + row * CELL_HEIGHT, len(text) * CELL_WIDTH
        column += len(text)
        colour = COLOURS.get(fg, COLOURS["default"])
        if reverse:
            elements.append(f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{CELL_HEIGHT}" fill="{colour}"/>')
        if text.strip():
            style = f'fill="{BACKGROUND if reverse else colour}"' + ' font-weight="bold"' * bold + ' opacity=".5"' * dim
            position = f'x="{x:.1f}" y="{y + 13}" textLength="{width:.1f}"'
            elements.append(f"<text {position} {style}>{html.escape(text).replace(' ', NO_BREAK_SPACE)}</text>")
    return elements


def emulate_screen(output: bytes) -> pyte.Screen:
    frames = output[: output.rfind(b"\x1b[?2026l")]
    # pyte supports neither dim text nor indexed colours, so dim is mapped to italic.
    frames = frames.replace(b"\x1b[2m", b"\x1b[3m").replace(b"\x1b[22m", b"\x1b[22;23m")
    frames = re.sub(rb"\x1b\[38;5;(\d+)", lambda code: b"\x1b[3%d" % (int(code[1]) % 8), frames)
    screen = pyte.Screen(COLUMNS, ROWS)
    pyte.ByteStream(screen).feed(frames)
    return screen


def main() -> None:
    expected_text, output_path, program, *arguments = sys.argv[1:]
    with tempfile.TemporaryDirectory() as directory:
        argv = [os.path.abspath(program), *arguments]
        terminal = Terminal(argv, Path(directory), create_environment(Path.home()), (COLUMNS, ROWS))
        output = b""
        while not any(expected_text in line for line in emulate_screen(output).display):
            if terminal.process.poll() is not None:
                sys.exit(f"the program ended before it showed {expected_text!r}")
            output += terminal.read_for(0.5)
        terminal.close()
    screen = emulate_screen(output)
    width, height = COLUMNS * CELL_WIDTH + 2 * MARGIN, ROWS * CELL_HEIGHT + 2 * MARGIN
    lines = [
        (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:.0f} {height}" font-size="14"'
            ' font-family="DejaVu Sans Mono, Menlo, Consolas, monospace">'
        ),
        f'<rect width="100%" height="100%" rx="10" fill="{BACKGROUND}"/>',
        *(element for row in range(ROWS) for element in render_row(screen, row)),
        "</svg>\n",
    ]
    Path(output_path).write_text("\n".join(lines))


if __name__ == "__main__":
    main()
