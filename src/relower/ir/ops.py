"""The operations. Each works lane by lane on vectors unless it says otherwise."""

from enum import StrEnum, auto


class Op(StrEnum):
    # ADD, SUB and ICMP may take the flags of the next lower word as a third operand; the first two may yield flags.
    ADD = auto()
    SUB = auto()
    MUL = auto()
    UMUL_WIDE = auto()  # two results: low, high
    SMUL_WIDE = auto()
    UDIV = auto()
    SDIV = auto()
    UREM = auto()
    SREM = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    SHL = auto()  # a count of the width or more has no defined result, unless `saturating`
    LSHR = auto()
    ASHR = auto()
    FUNNEL = auto()  # (low, high, count): the low or `high` word of the pair after a saturating `shift`
    SMIN = auto()
    SMAX = auto()
    UMIN = auto()
    UMAX = auto()
    ABS = auto()
    CTPOP = auto()
    CTLZ = auto()
    CTTZ = auto()
    ICMP = auto()  # by `condition`

    FADD = auto()
    FSUB = auto()
    FMUL = auto()
    FDIV = auto()
    FMIN = auto()  # a number wins over a NaN
    FMAX = auto()
    FNEG = auto()
    FABS = auto()
    FSQRT = auto()
    FCMP = auto()

    TRUNC = auto()
    ZEXT = auto()
    SEXT = auto()
    BITCAST = auto()
    FCONVERT = auto()
    SITOFP = auto()
    UITOFP = auto()
    FPTOSI = auto()
    FPTOUI = auto()

    MOVE = auto()
    SELECT = auto()
    UNION = auto()  # whichever of its guarded operands was computed; they must share a register
    SPLIT = auto()  # two results: low, high
    MERGE = auto()
    PTR_ADD = auto()  # plus a number of bytes

    SPLAT = auto()
    LANE_INDEX = auto()
    EXTRACT = auto()  # (vector, lane)
    INSERT = auto()  # (vector, scalar, lane)
    SHUFFLE = auto()  # `picks` indexes the lanes of both operands; -1 is a lane that nobody reads
    ROTATE = auto()  # lane i takes lane i + `distance`
    # With FADD or FMUL a second operand comes first. Unless `ordered`, FADD gives the exact sum, rounded once.
    REDUCE = auto()  # all lanes by `combine`
    SUM = auto()  # of all lanes, `signed` or not, as an i64

    # A vector's elements lie `pitch` bytes apart and have `size` bytes in memory; only the first `lanes` are there.
    ALLOCA = auto()  # `size` bytes
    LOAD = auto()  # (pointer), or (symbol) with an optional offset
    STORE = auto()  # (pointer, value), or (symbol, value) with an optional offset
    STRIDED_LOAD = auto()  # (pointer, pitch), for a pitch known only at run time
    STRIDED_STORE = auto()  # (pointer, value, pitch)
    GATHER = auto()  # (pointers, mask, otherwise)
    SCATTER = auto()  # (pointers, value, mask)
    ROW_LOAD = auto()  # (pointer, low, high, rows, mask): each lane's element of its own row, `stride` bytes a row
    ROW_STORE = auto()  # (pointer, value, low, high, rows, mask). Both stay within the addresses low to high
    FILL = auto()  # (pointer, byte, size)
    COPY = auto()  # (to, from, size), which may overlap

    PHI = auto()
    CALL = auto()  # of `callee`
    JUMP = auto()
    BRANCH = auto()  # to its first block if the predicate holds, else to its second
    RETURN = auto()
    UNREACHABLE = auto()
    CLOBBER = auto()
    NATIVE = auto()  # an instruction that only one back end knows, and that depends on its operands alone

    # Graphics
    TEXTURE_SAMPLE = auto()
    TEXTURE_SAMPLE_LEVEL = auto()
    TEXTURE_FETCH = auto()
    ATTRIBUTE_FETCH = auto()
    EXPORT = auto()
    INTERPOLATE = auto()
    INTERPOLATE_PERSPECTIVE = auto()
    QUAD = auto()


class Condition(StrEnum):
    """As LLVM names them. For FCMP a leading `u` means "or unordered"."""

    EQ = auto()
    NE = auto()
    SLT = auto()
    SLE = auto()
    SGT = auto()
    SGE = auto()
    ULT = auto()
    ULE = auto()
    UGT = auto()
    UGE = auto()
    OEQ = auto()
    ONE = auto()
    OLT = auto()
    OLE = auto()
    OGT = auto()
    OGE = auto()
    UEQ = auto()
    UNE = auto()
    ORD = auto()
    UNO = auto()

    @property
    def relation(self) -> str:
        """`eq`, `ne`, `lt`, `le`, `gt` or `ge`."""
        return self[-2:]

    @property
    def is_signed(self) -> bool:
        return self[0] == "s"


SHIFTS = frozenset({Op.SHL, Op.LSHR, Op.ASHR})
BITWISE = frozenset({Op.AND, Op.OR, Op.XOR})
DIVISIONS = frozenset({Op.UDIV, Op.SDIV, Op.UREM, Op.SREM})
EXTREMES = frozenset({Op.SMIN, Op.SMAX, Op.UMIN, Op.UMAX})
WIDE_PRODUCTS = frozenset({Op.UMUL_WIDE, Op.SMUL_WIDE})
COMMUTATIVE = BITWISE | EXTREMES | WIDE_PRODUCTS | {Op.ADD, Op.MUL}
INTEGER_BINARY = COMMUTATIVE | SHIFTS | DIVISIONS | {Op.SUB}
INTEGER_UNARY = frozenset({Op.ABS, Op.CTPOP, Op.CTLZ, Op.CTTZ})
FLOAT_BINARY = frozenset({Op.FADD, Op.FSUB, Op.FMUL, Op.FDIV, Op.FMIN, Op.FMAX})
FLOAT_UNARY = frozenset({Op.FNEG, Op.FABS, Op.FSQRT})
RESIZES = frozenset({Op.TRUNC, Op.ZEXT, Op.SEXT})
FLOAT_CONVERSIONS = frozenset({Op.FCONVERT, Op.SITOFP, Op.UITOFP, Op.FPTOSI, Op.FPTOUI})
LOADS = frozenset({Op.LOAD, Op.STRIDED_LOAD, Op.ROW_LOAD})
STORES = frozenset({Op.STORE, Op.STRIDED_STORE, Op.ROW_STORE})
TERMINATORS = frozenset({Op.JUMP, Op.BRANCH, Op.RETURN, Op.UNREACHABLE})
TEXTURES = frozenset({Op.TEXTURE_SAMPLE, Op.TEXTURE_SAMPLE_LEVEL, Op.TEXTURE_FETCH})
GRAPHICS = TEXTURES | {Op.ATTRIBUTE_FETCH, Op.EXPORT, Op.INTERPOLATE, Op.INTERPOLATE_PERSPECTIVE, Op.QUAD}

# These must stay even if nothing uses their results.
EFFECTS = STORES | TERMINATORS | {Op.SCATTER, Op.FILL, Op.COPY, Op.CALL, Op.CLOBBER, Op.EXPORT}
# These depend on their operands alone.
PURE = frozenset(Op) - EFFECTS - LOADS - GRAPHICS - {Op.GATHER, Op.ALLOCA, Op.PHI, Op.UNION}
