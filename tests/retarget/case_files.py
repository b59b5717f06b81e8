"""File tests: settings, a source listing and what it must become. `pytest --bless` rewrites the last part."""

import struct
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path

from relower.arch import SM86, parse_target
from relower.arch.isa import ISA_8X
from relower.containers.cubin import CodeRelocation, CodeRelocations, Function, Patch
from relower.jobs.checked import avoids_unproven
from relower.retarget.analysis import Analysis
from relower.retarget.pipeline import lower_functions
from relower.retarget.relocation import relocated_literals
from relower.sass.codec import decode, encode
from relower.sass.text import assemble, listing
from tests.check.listings import holding

CASES = sorted((Path(__file__).parent / "cases").glob("*.sass"))


def function_of(lines, *, registers=32, literals=(), jump_targets=None, return_relocations=(), **fields):
    words, misfits = encode(assemble(lines, ISA_8X))
    assert not misfits.any()
    plain = dict(is_kernel=True, parameter_base=0x160, max_threads=None, callees=(), frame_size=0)
    return Function(
        name="k",
        code=words.tobytes(),
        registers=registers,
        parameter_size=0x400,
        parameters=(),
        shared_size=0,
        stack_size=0,
        barriers=0,
        literals=struct.pack(f"<{len(literals)}I", *literals),
        jump_targets={int(at, 16): tuple(targets) for at, targets in (jump_targets or {}).items()},
        relocations=CodeRelocations.of(
            CodeRelocation(at, Patch.ADDRESS_LOW, "k", to, True) for at, to in return_relocations
        ),
        **plain | fields,
    )


def port_functions(functions, target, *, safe):
    return lower_functions(Analysis(functions, SM86), target, safe=safe, avoids=avoids_unproven)


@dataclass
class Case:
    path: Path

    def __post_init__(self):
        self.head, self.source, self.expected = self.path.read_text().split("---\n")
        self.settings = tomllib.loads(self.head)
        self.target, self.safe = parse_target(self.settings.pop("target")), self.settings.pop("safe", False)

    def port(self):
        return port_functions([function_of(self.source.splitlines(), **self.settings)], self.target, safe=self.safe)

    def actual(self):
        lowering, code, words = self.port()
        if refusal := lowering.refusals.get(0):
            return f"{refusal}\n"
        lines = listing(decode(words.tobytes(), self.target.isa))
        if (registers := lowering.scratch.counts[0]) != lowering.program.functions[0].registers:
            lines.append(f"registers: {registers}")
        if growth := lowering.frames.growth()[0]:
            lines.append(f"frame: {growth} bytes more")
        if literals := relocated_literals(code, lowering.analysis.addresses, 0):
            lines.append("literals: " + " ".join(hex(word) for (word,) in struct.iter_unpack("<I", literals)))
        return "".join(f"{line}\n" for line in lines)

    def cubins(self):
        """The source and its port, as the checks take them."""
        lowering, code, words = self.port()
        (old,), growth = lowering.program.functions, int(lowering.frames.growth()[0])

        def landing(offset):
            return 16 * int(code.landings[offset // 16])

        def counterpart(offset):
            return 16 * int(code.counterparts[offset // 16])

        new = replace(
            old,
            code=words.tobytes(),
            registers=int(lowering.scratch.counts[0]),
            parameter_base=old.parameter_base and self.target.bank0.parameters,
            shared_size=self.target.limits.shared_base,
            frame_size=old.frame_size + growth,
            stack_size=growth,
            callees=tuple((landing(start), size) for start, size in old.callees),
            literals=relocated_literals(code, lowering.analysis.addresses, 0),
            jump_targets={counterpart(at): tuple(map(landing, to)) for at, to in old.jump_targets.items()},
            relocations=CodeRelocations.of(
                each._replace(offset=counterpart(each.offset), addend=landing(each.addend)) for each in old.relocations
            ),
        )
        return holding(old, 86), holding(new, self.target.sm)

    def save(self, expected):
        self.path.write_text("---\n".join([self.head, self.source, expected]))
