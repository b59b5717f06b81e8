"""The form table against nvdisasm. `make agreement` does every word of whole wheels."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

from relower.arch import ARCHITECTURES, SM90, SM100, SM110, SM120
from relower.arch.isa import ISA_8X, ISA_90, ISAS
from relower.retarget import retarget
from relower.retarget.translation import translation
from relower.sass.codec import decode, encode
from relower.sass.columns import FORM, ORIGIN, RZ, A
from relower.sass.forms import FORMS, UNKNOWN, anatomy, flags, identify
from relower.sass.syntax import Kind
from relower.sass.table import layouts
from relower.sass.text import assemble, listing, show
from tests.targets import sampled
from tools import agreement, life_ranges, meaning, native_code, nvdisasm, toolchain
from tools.random_words import random_words


def as_code(words):
    return b"".join(word.to_bytes(16, "little") for word in words)


@pytest.mark.parametrize("isa", ISAS)
def test_no_two_parts_of_a_row_share_a_bit(isa):
    for layout in layouts(isa):
        modifiers, operands, _, fixed = anatomy(layout)
        masks = [part.field.mask for part in (*modifiers, *operands.values())]
        assert sum(masks).bit_count() == sum(mask.bit_count() for mask in masks), layout.mnemonic
        assert layout.bits & ~fixed == 0, layout.mnemonic


@pytest.mark.parametrize("isa", ISAS)
def test_words_survive_decoding_and_encoding(isa):
    code = as_code(random_words(isa, 8))
    words, misfits = encode(decode(code, isa))
    assert not misfits.any()
    assert words.tobytes() == code


def stored(operand, value):
    """One field at a time, in Python. A uniform register of all ones is URZ."""
    if operand.kind is Kind.UNIFORM:
        last = operand.field.bounds[1] - 1
        value = last if value == RZ else value + (value == last)
    with suppress(OverflowError):
        return operand.field.put(value)


@pytest.mark.parametrize("isa", ISAS)
def test_a_value_is_encoded_whole_or_is_a_misfit(isa):
    words, rows, expected = random_words(isa, 1), [], []
    for word, row in zip(words, decode(as_code(words), isa), strict=True):
        for column, operand in FORMS[row[FORM]].operands.items():
            (least, end), step = operand.field.bounds, 1 << operand.field.shift
            for value in {least - step, least, -1, 1, 2, RZ, end - 2 * step, end - step, end, -1 << 31}:
                if -1 << 31 <= value < 1 << 31:
                    rows.append(np.where(np.arange(len(row)) == column, value, row))
                    bits = stored(operand, value)
                    expected.append(None if bits is None else word & ~operand.field.mask | bits)
    encoded, misfits = encode(np.array(rows, np.int32))
    found = meaning.words_of(encoded.tobytes())
    assert [None if is_misfit else word for word, is_misfit in zip(found, misfits, strict=True)] == expected


def test_every_bit_is_accounted_for():
    """Flipping any bit changes the form, an operand or the scheduling; none is ignored."""
    words = random_words(ISA_8X, 1)
    flipped = decode(as_code([word ^ 1 << bit for word in words for bit in range(128)]), ISA_8X)
    originals = np.repeat(decode(as_code(words), ISA_8X), 128, axis=0)
    flipped[:, ORIGIN] = originals[:, ORIGIN]
    assert (flipped != originals).any(axis=1).all()
    assert identify(words[0] | 1 << 127, ISA_8X) is UNKNOWN


def test_a_value_that_does_not_fit_is_reported():
    rows = assemble(["UMOV UR62, 0x0", "UMOV UR63, 0x0", "LDS R0, [R0+0x800000]", "@P0 BRA 0x2"], ISA_90)
    assert encode(rows)[1].tolist() == [False, True, True, True]


def test_text_reads_back():
    for cubin in native_code.kernels(86):
        for function in meaning.read_cubin(cubin).functions:
            rows = decode(function.code, ISA_8X)
            if (rows[:, FORM] != UNKNOWN.number).all():
                lines = listing(rows)
                assert listing(assemble(lines, ISA_8X)) == lines


def test_every_source_row_prints_as_nvdisasm_does():
    words = random_words(ISA_8X, 12)
    pairs = zip(decode(as_code(words), ISA_8X), nvdisasm.texts(words, 86), strict=True)
    printed = [(show(row, 16 * at), text) for at, (row, text) in enumerate(pairs) if text]
    assert len(printed) > 0.99 * len(words)
    assert [pair for pair in printed if pair[0] != pair[1]] == []


@pytest.mark.parametrize("target", [SM90, SM120, *sampled(SM100, SM110)], ids=lambda target: target.name)
def test_every_source_row_keeps_its_meaning_on_the_target(target):
    words = random_words(ISA_8X, 12)
    rows = decode(as_code(words), ISA_8X)
    has_rule = flags(lambda form: form.mnemonic == "WARPSYNC" and "exclusive" not in form.spellings)()[rows[:, FORM]]
    has_rule |= flags(lambda form: form["uniform"])()[rows[:, FORM]] & (rows[:, A] == RZ)
    rows[flags(lambda form: form.mnemonic == "ULDC" and A not in form.operands)()[rows[:, FORM]], A] = RZ
    rows[:, FORM] = translation(target)()[rows[:, FORM]]
    translated, misfits = encode(rows)
    kept = np.flatnonzero(~misfits & ~has_rule).tolist()
    before = nvdisasm.texts([meaning.revealing(words[at]) for at in kept], 86)
    after = nvdisasm.texts(meaning.words_of(translated[kept].tobytes()), target.sm)
    triples = [
        (old, new, show(rows[at], 16 * place))
        for place, (at, old, new) in enumerate(zip(kept, before, after, strict=True))
        if old
    ]
    assert len({FORMS[form].mnemonic for form in rows[kept, FORM]}) > 110
    assert [
        each for each in triples if meaning.canonical(each[0]) != meaning.canonical(each[1] or "") or each[1] != each[2]
    ] == []


@pytest.mark.parametrize("wheel", ["cpm-kernels", "faiss-gpu-cu11"])
def test_corpus_words_print_as_nvdisasm_does(wheel):
    cubins = sorted(agreement.sources(wheel), key=len)[:100]
    outputs = {target.sm: [retarget(cubin, target).cubin for cubin in cubins] for target in (SM90, SM120)}
    for sm, each in {86: cubins, **outputs}.items():
        words = agreement.sample(agreement.distinct_words(each), sm, 6000)
        assert len(words) > 5000
        assert agreement.misprints(words, sm) == []


@pytest.mark.parametrize("sm", [86, 90, 120, *(each.sm for each in sampled())])
def test_registers_agree_with_the_life_range_chart(sm):
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(life_ranges.disagreements, native_code.kernels(sm)))
    assert [each for _, found in results for each in found] == []
    assert len({form for compared, _ in results for form in compared if FORMS[form].isa is ARCHITECTURES[sm].isa}) > 400


def test_the_chart_leaves_out_the_last_uniform_registers_that_ptxas_uses():
    source = """struct P { float v[72]; };
    __global__ void k(float* o, P p, int n) {
      float s = o[threadIdx.x];
      #pragma unroll 1
      while (n--) for (float v : p.v) s = s * s + v;
      o[threadIdx.x] = s;
    }"""
    cubin = toolchain.cubin(source, 120)
    assert [writes for *_, text, _, writes in life_ranges.chart(cubin) if "LDCU.128 UR64," in text] == [set()]
    assert life_ranges.disagreements(cubin)[1] == []
