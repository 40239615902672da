"""A function's text as basic blocks, in which each instruction knows its statement."""

import re
from collections.abc import Iterator

from kernelfold.backends.cpu.passes import simplify
from kernelfold.compiler import ir, markers
from kernelfold.compiler.ir import cfg, reader
from kernelfold.compiler.ir.reader import BARE_NAME, Line
from kernelfold.compiler.markers import Site


class Body:
    def __init__(self, text: str, first_site: Site) -> None:
        """Its switches have been lowered. Blocks that cannot be reached keep their lines, and get no site."""
        self.head, *rest = text.removesuffix("}").splitlines()
        self.is_kernel = f"@{simplify.KERNEL}(" in self.head
        self.lines: dict[ir.Block, list[Line]] = {}
        for written in filter(str.strip, rest):
            if not written.startswith(" "):
                lines = self.lines[ir.Block(re.findall(BARE_NAME, written)[0])] = []
            elif line := reader.read(written):
                lines.append(line)
        named = {block.name: block for block in self.lines}
        for block, lines in self.lines.items():
            labels = re.findall(f"label %({BARE_NAME})", lines[-1].rest)
            block.instructions = [ir.branch(*map(named.__getitem__, labels))]
        self.graph = cfg.Graph(ir.Function(list(self.lines)))
        self.made = {line.result: line for lines in self.lines.values() for line in lines if line.result}
        self._first_site = first_site

    def walk(self) -> Iterator[tuple[ir.Block, Line, Site]]:
        """Yield each instruction in reverse postorder, with the last site marked before it."""
        at_end: dict[ir.Block, Site] = {}
        for block in self.graph.blocks:
            before = (at_end[each] for each in self.graph.predecessors[block] if each in at_end)
            site = next(before, self._first_site)
            for line in self.lines[block]:
                if callee(line) == "kf_at_site":
                    site = markers.sites[int(line.rest.rpartition("i64 ")[2].rstrip(")"))]
                yield block, line, site
            at_end[block] = site

    def text(self, new: dict[ir.Block, list[str]]) -> str:
        """Return the function with these blocks' instructions replaced."""
        blocks = (
            [f"{block.name}:", *(new.get(block) or (line.text for line in lines))]
            for block, lines in self.lines.items()
        )
        return "\n".join([self.head, *(line for block in blocks for line in block), "}"])


def callee(line: Line) -> str:
    return call.callee.strip('"') if (call := line.call) else ""
