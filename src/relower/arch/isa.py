"""Instruction sets: where the bits lie, and which instructions there are. The judges read these too."""

from dataclasses import dataclass, replace
from enum import Enum, Flag, IntEnum, auto


class Encoding(IntEnum):
    """Only the form table asks for it, to place bits."""

    AMPERE = auto()
    HOPPER = auto()
    BLACKWELL = auto()


class Feature(Flag):
    """What some instruction sets have and others lack. One feature gates both the table's rows and the rule."""

    CONSTANT_OPERANDS = auto()  # arithmetic takes them, as in all code that is ported from
    ABSOLUTE_DIFFERENCE = auto()
    SIGN_LOGIC = auto()  # ptxas emits PLOP3 on the signs of registers
    BYTE_EXTREMA = auto()  # VIMNMX of four bytes; nvdisasm then spells out S32 too
    HALVES_ON_DOUBLE_PIPE = auto()  # HFMA2.MMA
    EIGHT_ROW_MMA = auto()  # IMMA.8816
    NIBBLE_MMA = auto()
    BIT_MMA = auto()
    FP8_MMA = auto()
    ORDERED_METADATA = auto()  # a sparse MMA needs it
    SPIN_INTO_PREDICATE = auto()  # ATOMS.CAST.SPIN reports success in a predicate
    RELIABLE_BARRIERS = auto()  # ptxas marks a convergence barrier that lanes may leave
    HANDLE_OFFSET = auto()  # a texture instruction's text has one after its handle
    COUPLED_REDUCTION = auto()  # CREDUX, of fixed latency, finds a warp's least or greatest integer
    EXTREMA_PREDICATES = auto()  # VIMNMX's text has two after its result
    THREE_WAY_EXTREMA = auto()  # FMNMX3
    PAIRED_EXPONENTIAL = auto()  # MUFU.EX2.F16x2
    WIDE_INTEGERS = auto()  # two-term sums, 64-bit moves and compares, and floats on the uniform datapath


class Unit(Enum):
    """The hardware that runs an instruction, as far as timing tells units apart."""

    ALU = auto()
    DUAL = auto()  # moves, selects and compares: a second ALU on sm_12x
    FMA = auto()
    WIDE = auto()
    HALF = auto()
    CLOCK = auto()
    DOUBLE = auto()
    HALF_ON_DOUBLE = auto()
    FLOAT_MMA = auto()
    INTEGER_MMA = auto()
    DOUBLE_MMA = auto()
    UNIFORM = auto()
    UNIFORM_MOVE = auto()
    TO_UNIFORM = auto()
    UNIFORM_CONSTANT = auto()
    CONSTANT = auto()
    TRANSCENDENTAL = auto()
    WIDE_CONVERSION = auto()
    SPECIAL = auto()  # special registers and warp-wide results
    SHARED = auto()  # shuffles too
    MEMORY = auto()
    SYNC = auto()  # barriers and fences
    CONTROL = auto()
    NONE = auto()


@dataclass(frozen=True, kw_only=True, eq=False)
class Isa:
    """Forms are interned by this."""

    name: str
    encoding: Encoding
    features: Feature
    uniform_load: str  # the instruction that loads a constant into a uniform register
    extremum: str  # of two integers
    base_level: float | None  # what ptxas gives a texture sample that names no level

    def has(self, feature: Feature) -> bool:
        return feature in self.features

    @property
    def is_ported_from(self) -> bool:
        return self.has(Feature.CONSTANT_OPERANDS)


_UNTIL_SM12X = (
    Feature.ABSOLUTE_DIFFERENCE
    | Feature.SIGN_LOGIC
    | Feature.HALVES_ON_DOUBLE_PIPE
    | Feature.EIGHT_ROW_MMA
    | Feature.BIT_MMA
)
_SINCE_BLACKWELL = Feature.ORDERED_METADATA | Feature.SPIN_INTO_PREDICATE | Feature.RELIABLE_BARRIERS

ISA_8X = Isa(
    name="sm_8x",
    encoding=Encoding.AMPERE,
    features=_UNTIL_SM12X | Feature.CONSTANT_OPERANDS | Feature.NIBBLE_MMA | Feature.FP8_MMA,
    uniform_load="ULDC",
    base_level=-32.0,
    extremum="IMNMX",
)
ISA_90 = Isa(
    name="sm_90",
    encoding=Encoding.HOPPER,
    features=_UNTIL_SM12X | Feature.HANDLE_OFFSET,
    uniform_load="ULDC",
    base_level=-32.0,
    extremum="VIMNMX",
)
ISA_12X = Isa(
    name="sm_12x",
    encoding=Encoding.BLACKWELL,
    features=_SINCE_BLACKWELL | Feature.BYTE_EXTREMA | Feature.FP8_MMA | Feature.WIDE_INTEGERS,
    uniform_load="LDCU",
    base_level=None,
    extremum="VIMNMX",
)
ISA_110 = Isa(
    name="sm_110",
    encoding=Encoding.BLACKWELL,
    features=_SINCE_BLACKWELL | Feature.ABSOLUTE_DIFFERENCE | Feature.SIGN_LOGIC | Feature.THREE_WAY_EXTREMA,
    uniform_load="LDCU",
    base_level=-32.0,
    extremum="IMNMX",
)
ISA_100 = replace(
    ISA_110,
    name="sm_100",
    features=ISA_110.features | Feature.COUPLED_REDUCTION | Feature.EXTREMA_PREDICATES,
    extremum="VIMNMX",
)
ISA_103 = replace(ISA_100, name="sm_103", features=ISA_100.features | Feature.PAIRED_EXPONENTIAL)
ISAS = (ISA_8X, ISA_90, ISA_100, ISA_103, ISA_110, ISA_12X)
