"""Small kernels on 32 lanes, each with inputs. They are judged by LLVM in the simulator, and again through C++."""

import re

import numpy as np

RANDOM = np.random.default_rng(7)


def shorts(*shape, low=-(1 << 15), high=1 << 15):
    return RANDOM.integers(low, high, shape, np.int16)


def ints(*shape, low=-(1 << 31), high=1 << 31):
    return RANDOM.integers(low, high, shape, np.int32)


def ir(parameters, body, returns="void", after=""):
    """`V16` is 32 i16, `VH` 32 halves, `VF` floats and `VP` 32 pointers; `IOTA32` counts lanes; `|` separates lines."""
    text = (
        f"define {returns} @k({parameters}) {{\nentry:\n{body}\n{'ret void' if returns == 'void' else ''}\n}}\n{after}"
    )
    for name, type in dict.fromkeys(re.findall(r"call void (@llvm\.connex[\w.]+)\((\w*)", body)):
        text += f"\ndeclare void {name}({type})"
    text = re.sub(r"IOTA(\d+)", lambda m: f"<{', '.join(f'i{m[1]} {lane}' for lane in range(32))}>", text)
    text = (
        re.sub(r"\bV(\d+)\b", r"<32 x i\1>", text)
        .replace("VH", "<32 x half>")
        .replace("VF", "<32 x float>")
        .replace("VP", "<32 x ptr>")
    )
    return re.sub(r"\s*\|\s*", "\n", text)


def loop(body, phis="", before=""):
    """`%i` goes from 0 to `%n` in steps of 32."""
    return f"""{before} | br label %loop | loop: | %i = phi i64 [0, %entry], [%next, %loop] | {phis} | {body}
        %next = add i64 %i, 32 | %done = icmp sge i64 %next, %n | br i1 %done, label %end, label %loop | end:"""


def _element(array, type, index):
    element = {"VH": "half", "VF": "float"}.get(type, f"i{type[1:]}")
    return f"getelementptr {element}, ptr %{array}, i64 {index}"


def load(name, array, type="V16", index="%i"):
    return f"%{name}.at = {_element(array, type, index)} | %{name} = load {type}, ptr %{name}.at, align 1 |"


def store(name, array, type="V16", index="%i"):
    return f"%{name}.to = {_element(array, type, index)} | store {type} %{name}, ptr %{name}.to, align 1 |"


def shifted_in_place(distance):
    body = (
        f"%j = add i64 %i, {distance} | {load('x', 'a')} %y = mul V16 %x, splat (i16 3) | {store('y', 'a', index='%j')}"
    )
    return ir("ptr %p, i64 %n", loop(body, before="%a = getelementptr i16, ptr %p, i64 100")), [shorts(900), 640]


def by_row(type, element, table):
    """Where the mask holds, each lane adds 1 to its own element of a row. Other lanes name rows that do not exist."""
    body = f"""{load("rows", "r")} %on = icmp sge V16 %rows, zeroinitializer | %wide = sext V16 %rows to V64
        %at = getelementptr [32 x {element}], ptr %t, V64 %wide, V64 IOTA64
        %old = call {type} @llvm.masked.gather(VP %at, V1 %on, {type} zeroinitializer)
        %new = {"fadd VH %old, splat (half 1.0)" if element == "half" else f"add {type} %old, splat ({element} 1)"}
        call void @llvm.masked.scatter({type} %new, VP %at, V1 %on) | {store("old", "out", type)}"""
    rows = shorts(4, 32, low=-3, high=len(table))
    rows[2] = -9999
    return ir("ptr %t, ptr %r, ptr %out, i64 %n", loop(body)), [table, rows, np.zeros(128, table.dtype), 128]


def lookup(attributes, entries):
    body = f"""{load("x", "a")} %index = and V16 %x, splat (i16 {entries - 1})
        %at = getelementptr i16, ptr %t, V16 %index
        %y = call V16 @llvm.masked.gather(VP %at, V1 splat (i1 true), V16 poison) | {store("y", "a")}"""
    return ir(f"ptr noalias {attributes} %t, ptr %a, i64 %n", loop(body)), [shorts(entries), shorts(256), 256]


def many_live(count):
    """More values than registers are carried round a loop, and changed under a mask."""
    names = range(count)
    phis = "|".join(f"%s{k} = phi V16 [splat (i16 {k}), %entry], [%t{k}, %loop]" for k in names)
    body = f"{load('x', 'a')} %c = icmp slt V16 %x, zeroinitializer |" + "|".join(
        f"%u{k} = add V16 %s{(k + 1) % count}, %x | %t{k} = select V1 %c, V16 %u{k}, V16 %s{k}" for k in names
    )
    results = "".join(store(f"t{k}", "out", index=32 * k) for k in names)
    return ir("ptr %a, ptr %out, i64 %n", loop(body, phis) + "|" + results), [
        shorts(1100, 32),
        shorts(count, 32),
        1100 * 32,
    ]


def lane_by_lane(first):
    inserts = (f"%v{k + 1} = insertelement V16 %v{k}, i16 {k or first}, i32 {31 - k}" for k in range(32))
    body = f"%v0 = load V16, ptr %a, align 2 | {'|'.join(inserts)} | store V16 %v32, ptr %a, align 2"
    return ir("ptr %a, i16 %s", body), [shorts(32), -77]


def spaced(stride, type="V16"):
    """a[i * stride] += b[i], by a vector of indices that the loop carries. `%s` is a stride known only at run time."""
    element = f"i{type[1:]}"
    before = f"""%one = insertelement V64 poison, i64 {stride}, i32 0
        %stride = shufflevector V64 %one, V64 poison, V32 zeroinitializer
        %middle = getelementptr {element}, ptr %a, i64 400"""
    body = f"""%index = mul V64 %j, %stride | %at = getelementptr {element}, ptr %middle, V64 %index
        %x = call {type} @llvm.masked.gather(VP %at, V1 splat (i1 true), {type} poison) | {load("y", "b", type)}
        %z = add {type} %x, %y | call void @llvm.masked.scatter({type} %z, VP %at, V1 splat (i1 true))
        %k = add V64 %j, splat (i64 32)"""
    phi = "%j = phi V64 [IOTA64, %entry], [%k, %loop]"
    return ir("ptr noalias %a, ptr noalias %b, i64 %n, i64 %s", loop(body, phi, before))


def picks(numbers):
    numbers = list(numbers)
    return f"<{len(numbers)} x i32> <{', '.join(f'i32 {number}' for number in numbers)}>"


def splat(name, pointer):
    return f"""%{name}.1 = insertelement VP poison, ptr {pointer}, i32 0
        %{name} = shufflevector VP %{name}.1, VP poison, V32 zeroinitializer |"""


def far_apart(type, element, table):
    """Each lane reads and writes its own column, in rows that span more than the local store in some passes."""
    text, (_, rows, out, count) = by_row(type, element, table)
    rows[0] %= 7
    return text, [table, rows, out, count]


ADD = ir(
    "ptr %a, ptr %b, ptr %c, i64 %n", loop(f"{load('x', 'a')}{load('y', 'b')} %z = add V16 %x, %y | {store('z', 'c')}")
)
LONG = 1500 * 32

PROGRAMS = {
    "tiled_add": (ADD, [shorts(LONG), shorts(LONG), shorts(LONG), LONG]),
    "tiled_sum": (
        ir(
            "ptr %a, i64 %n",
            loop(f"{load('x', 'a', 'V32')} %t = add V32 %s, %x", "%s = phi V32 [zeroinitializer, %entry], [%t, %loop]")
            + "| %r = call i32 @llvm.vector.reduce.add(V32 %t) | ret i32 %r",
            "i32",
        ),
        [ints(LONG), LONG],
    ),
    "sum_of_each_row": (
        ir(
            "ptr noalias %a, ptr %out, i64 %n",
            loop(f"""{load("x", "a")} %s = call i16 @llvm.vector.reduce.add(V16 %x)
                %j = lshr i64 %i, 5 | %to = getelementptr i16, ptr %out, i64 %j | store i16 %s, ptr %to"""),
        ),
        [shorts(LONG), shorts(1500), LONG],
    ),
    **{
        f"in_place_{distance}".replace("-", "minus_"): shifted_in_place(distance)
        for distance in (-32, -1, 0, 1, 32, 70)
    },
    "backwards": (
        ir("ptr %a, ptr %b, i64 %n", loop(f"%j = sub i64 %n, %i | {load('x', 'a', index='%j')}{store('x', 'b')}")),
        [shorts(352), shorts(320), 320],
    ),
    "stride_at_run_time_is_zero": (
        ir(
            "ptr %a, ptr %b, i64 %n, i64 %stride",
            loop(f"""%j = mul i64 %i, %stride | {load("x", "a")}{load("y", "b", index="%j")}
                %z = add V16 %x, %y | {store("z", "b", index="%j")}"""),
        ),
        [shorts(320), shorts(32), 320, 0],
    ),
    "scalars_and_vectors_share_memory": (
        ir(
            "ptr %a, i64 %n",
            loop(f"""{load("x", "a", index="0")} %y = add V16 %x, IOTA16 | {store("y", "a", index="0")}
                %p = getelementptr i16, ptr %a, i64 5 | %s = load i16, ptr %p
                %q = getelementptr i16, ptr %a, i64 9 | store i16 %s, ptr %q"""),
        ),
        [shorts(32), 128],
    ),
    "one_array_as_two_types": (
        ir(
            "ptr %a, ptr %out",
            f"""{load("x", "a", "V32", "0")} %y = add V32 %x, IOTA32 | {store("y", "a", "V32", "0")}
            {load("z", "a", "V16", "3")} %bytes = bitcast V16 %z to <64 x i8>
            %twice = add <64 x i8> %bytes, %bytes | store <64 x i8> %twice, ptr %out, align 1""",
        ),
        [ints(32), np.zeros(64, np.int8)],
    ),
    "exit_depends_on_the_lanes": (
        ir(
            "ptr %a",
            """%x = load V16, ptr %a, align 2 | br label %loop | loop:
            %v = phi V16 [%x, %entry], [%w, %loop] | %count = phi i32 [0, %entry], [%more, %loop]
            %w = lshr V16 %v, splat (i16 1) | %more = add i32 %count, 1 | %set = icmp ne V16 %w, zeroinitializer
            %packed = bitcast V1 %set to i32 | %any = icmp ne i32 %packed, 0 | br i1 %any, label %loop, label %end
            end: | ret i32 %more""",
            "i32",
        ),
        [shorts(32, low=0, high=3000)],
    ),
    "predicates_as_bits": (
        ir(
            "ptr %a, i32 %bits",
            """%x = load V16, ptr %a, align 2 | %mask = bitcast i32 %bits to V1
                %y = select V1 %mask, V16 %x, V16 IOTA16
            store V16 %y, ptr %a, align 2 | %odd = trunc V16 %y to V1
            %packed = bitcast V1 %odd to i32 | ret i32 %packed""",
            "i32",
        ),
        [shorts(32), 0x5A5A1234],
    ),
    "branches_and_swapped_phis": (
        ir(
            "ptr %a, i64 %n",
            f"""{load("x", "a", index="0")}{load("y", "a", index="32")} br label %head | head:
            %i = phi i64 [0, %entry], [%next, %join] | %p = phi V16 [%x, %entry], [%r, %join]
            %q = phi V16 [%y, %entry], [%p, %join] | %more = icmp slt i64 %i, %n | br i1 %more, label %body, label %end
            body: | %way = and i64 %i, 3 | switch i64 %way, label %join [i64 1, label %one i64 2, label %two]
            one: | %m = mul V16 %p, %q | {store("m", "a", index="64")} br label %join
            two: | %d = sub V16 %p, %q | br label %join
            join: | %r = phi V16 [%q, %body], [%m, %one], [%d, %two] | %next = add i64 %i, 1 | br label %head
            end: | {store("p", "a", index="0")}{store("q", "a", index="32")}""",
        ),
        [shorts(96), 11],
    ),
    "reversal_goes_through_the_host": (
        ir(
            "ptr %a",
            f"""%x = load V32, ptr %a, align 4
            %y = shufflevector V32 %x, V32 poison, V32 <{", ".join(f"i32 {31 - i}" for i in range(32))}>
            store V32 %y, ptr %a, align 4""",
        ),
        [ints(32)],
    ),
    "lanes_of_a_vector_of_pointers": (
        ir(
            "ptr %a, ptr %t",
            """%x = load V16, ptr %a, align 2 | %at = getelementptr i32, ptr %t, V16 %x
            %p = extractelement VP %at, i32 30 | %r = load i32, ptr %p | ret i32 %r""",
            "i32",
        ),
        [shorts(32, low=0, high=9), ints(9)],
    ),
    "every_lane_inserted": lane_by_lane("%s"),
    "every_lane_a_constant": lane_by_lane("5"),
    "histogram_i16": by_row("V16", "i16", shorts(9, 32)),
    "histogram_i32": by_row("V32", "i32", ints(9, 32)),
    "histogram_half": by_row("VH", "half", RANDOM.normal(size=(9, 32)).astype(np.float16)),
    "lookup": lookup("", 64),
    "lookup_of_known_size": lookup("dereferenceable(128)", 64),
    "lookup_in_a_constant": (
        ir(
            "ptr %a",
            """%x = load V16, ptr %a, align 2 | %index = urem V16 %x, splat (i16 3)
            %at = getelementptr [3 x i32], ptr @t, i64 0, V16 %index
            %y = call V32 @llvm.masked.gather(VP %at, V1 splat (i1 true), V32 poison)
            %r = call i32 @llvm.vector.reduce.add(V32 %y) | ret i32 %r""",
            "i32",
            "@t = internal constant [3 x i32] [i32 -70000, i32 5, i32 123456]",
        ),
        [shorts(32)],
    ),
    "masked_tail_stays_inside": (
        ir(
            "ptr %a, i64 %n",
            loop("""%on = call V1 @llvm.get.active.lane.mask(i64 %i, i64 %n)
                %at = getelementptr i16, ptr %a, i64 %i | %x = call V16 @llvm.masked.load(ptr %at, V1 %on, V16 poison)
                %y = add V16 %x, %x | call void @llvm.masked.store(V16 %y, ptr %at, V1 %on)"""),
        ),
        [shorts(75), 75],
    ),
    "first_lane_that_is_set": (
        ir(
            "ptr %a, i64 %n",
            loop(f"""{load("x", "a")} %on = icmp sgt V16 %x, splat (i16 40)
                %hit = call i16 @llvm.experimental.cttz.elts(V1 %on, i1 false)
                %used = call i64 @llvm.experimental.cttz.elts(V16 %x, i1 false)
                %here = getelementptr i16, ptr %a, i64 %i | store i16 %hit, ptr %here
                %later = getelementptr i16, ptr %here, i64 4 | store i64 %used, ptr %later"""),
        ),
        [np.int16([0] * 32 + [0, 0, 7, 0, 99] * 6 + [0] * 33 + [41]), 96],
    ),
    "partial_sums": (
        ir(
            "ptr %a",
            """%x = load V32, ptr %a, align 4
            %some = call <8 x i32> @llvm.vector.partial.reduce.add(<8 x i32> splat (i32 1), V32 %x)
            %r = call i32 @llvm.vector.reduce.add(<8 x i32> %some) | ret i32 %r""",
            "i32",
        ),
        [ints(32)],
    ),
    "spills_beside_a_full_store": many_live(40),
    "too_long_for_the_replay_buffer": (
        ir(
            "ptr %a, ptr %b, i64 %n",
            loop(f"""{load("x", "a", "V32")}{load("y", "b", "V32")} %q = udiv V32 %x, %y | %r = srem V32 %x, %y
                %odd = or V32 %r, splat (i32 1) | %z = udiv V32 %q, %odd | {store("z", "a", "V32")}"""),
        ),
        [ints(64), ints(64, low=1, high=1 << 20), 64],
    ),
    "fill_and_copy": (
        ir(
            "ptr %a, ptr %b",
            f"""{load("x", "a", index="0")}{store("x", "b", index="8")}
            call void @llvm.memset(ptr %b, i8 7, i64 20, i1 false)
            call void @llvm.memcpy(ptr %a, ptr %b, i64 64, i1 false)
            {load("y", "a", index="0")}{store("y", "a", index="32")}""",
        ),
        [shorts(64), shorts(40)],
    ),
}

# Lanes that lie evenly apart. None of these may need the host for more than transfers.
STRIDED = {
    "every_third": (spaced(3), [shorts(800), shorts(96), 96, 0]),
    "every_third_backwards_i32": (spaced(-3, "V32"), [ints(800), ints(96), 96, 0]),
    **{
        f"stride_at_run_time_{name}": (spaced("%s", type), [numbers(800), numbers(96), 96, stride])
        for name, type, numbers, stride in [
            ("4", "V16", shorts, 4),
            ("0", "V16", shorts, 0),
            ("minus_2_i32", "V32", ints, -2),
            ("0_i32", "V32", ints, 0),
        ]
    },
    "interleaved": (
        ir(
            "ptr %a, i64 %n",
            loop(f"""%at = getelementptr [2 x i16], ptr %a, i64 %i | %both = load <64 x i16>, ptr %at, align 2
                %x = shufflevector <64 x i16> %both, <64 x i16> poison, {picks(range(0, 64, 2))}
                %y = shufflevector <64 x i16> %both, <64 x i16> poison, {picks(range(1, 64, 2))}
                %s = add V16 %x, %y | %d = sub V16 %x, %y
                %z = shufflevector V16 %s, V16 %d, {picks(lane // 2 + lane % 2 * 32 for lane in range(64))}
                store <64 x i16> %z, ptr %at, align 2"""),
        ),
        [shorts(192), 96],
    ),
    "reversed_in_place": (
        ir(
            "ptr %a, i64 %n",
            loop(f"""%j = sub i64 %n, %i | {load("x", "a", index="%j")} %k = add i64 %j, 1
                %r = shufflevector V16 %x, V16 poison, {picks(range(31, -1, -1))} | %y = add V16 %r, IOTA16
                %z = shufflevector V16 %y, V16 poison, {picks(range(31, -1, -1))} | {store("z", "a", index="%k")}"""),
        ),
        [shorts(200), 96],
    ),
}

CHOICE = f"""{load("x", "c")} %left = icmp slt V16 %x, zeroinitializer | {splat("as", "%a")}{splat("bs", "%b")}
    %array = select V1 %left, VP %as, VP %bs | %row = getelementptr i16, VP %array, i64 %i
    %at = getelementptr i16, VP %row, V64 IOTA64
    %y = call V16 @llvm.masked.gather(VP %at, V1 splat (i1 true), V16 poison)
    %z = mul V16 %y, %x | call void @llvm.masked.scatter(V16 %z, VP %at, V1 splat (i1 true))"""
PROGRAMS |= STRIDED | {
    "choice_of_arrays": (
        ir("ptr noalias %a, ptr noalias %b, ptr %c, i64 %n", loop(CHOICE)),
        [shorts(64), shorts(64), shorts(64), 64],
    ),
    "lookup_beyond_the_local_store": lookup("", 2048),
    "columns_beyond_the_local_store": far_apart("V32", "i32", ints(1500, 32)),
}


def _floats(count, dtype=np.float32):
    return RANDOM.normal(size=count).astype(dtype)


def _mapped(line, type="VF"):
    return ir("ptr %a, i64 %n", loop(f"{load('x', 'a', type)} {line} | {store('y', 'a', type)}"))


def _total(call, type, element):
    body = f"{load('x', 'a', type)} %t = call {element} @llvm.vector.reduce.{call}({element} %s, {type} %x)"
    phi = f"%s = phi {element} [1.0, %entry], [%t, %loop]"
    return ir("ptr %a, i64 %n", loop(body, phi) + f"| store {element} %t, ptr %a")


_THREE_TABLES = "|".join(
    f"""%at{k} = getelementptr i16, ptr %t{k}, V16 %index
    %y{k + 1} = call V16 @llvm.masked.gather(VP %at{k}, V1 splat (i1 true), V16 poison)
    %s{k + 1} = add V16 %s{k}, %y{k + 1}"""
    for k in range(3)
)

# What the lanes cannot do, with words of the remark that says so.
HOSTED = {
    "floats": (_mapped("%y = fmul VF %x, splat (float 2.5)"), [_floats(64), 64], "no fmul of f32"),
    "sine": (_mapped("%y = call VF @llvm.sin(VF %x)"), [_floats(64), 64], "no sin of f32"),
    "float_fma": (_mapped("%y = call VF @llvm.fma(VF %x, VF %x, VF %x)"), [_floats(64), 64], "no fma of f32"),
    "half_exp2": (_mapped("%y = call VH @llvm.exp2(VH %x)", "VH"), [_floats(64, np.float16), 64], "no exp2 of f16"),
    "ordered_sum": (_total("fadd", "VH", "half"), [_floats(96, np.float16), 96], "in order"),
    "float_product": (_total("fmul", "VF", "float"), [_floats(64), 64], "in order"),
    "scatter": (
        ir(
            "ptr %a, ptr %to, i64 %n",
            loop(f"""{load("x", "to")} %at = getelementptr i16, ptr %a, V16 %x | %on = icmp sge V16 %x, zeroinitializer
                call void @llvm.masked.scatter(V16 IOTA16, VP %at, V1 %on)"""),
        ),
        [shorts(20), shorts(64, low=-5, high=20), 64],
        "its own column",
    ),
    "choice_of_arrays_that_may_overlap": (
        ir("ptr %a, ptr %b, ptr %c, i64 %n", loop(CHOICE)),
        [shorts(64), shorts(64), shorts(64), 64],
        "one array",
    ),
    "tables_beyond_the_local_store": (
        ir(
            f"{''.join(f'ptr noalias dereferenceable(1024) %t{k}, ' for k in range(3))} ptr %a, i64 %n",
            loop(f"{load('s0', 'a')} %index = and V16 %s0, splat (i16 511) | {_THREE_TABLES} | {store('s3', 'a')}"),
        ),
        [shorts(512), shorts(512), shorts(512), shorts(64), 64],
        "need 1,537 rows",
    ),
}
PROGRAMS |= {name: (text, given) for name, (text, given, _) in HOSTED.items()}

# Rows of %a times rows of %b, where each row is one vector.
PRODUCT = ir(
    "ptr noalias %c, ptr %a, ptr %b, i64 %n",
    f"""br label %rows | rows: | %r = phi i64 [0, %entry], [%r.next, %row] | %first = mul i64 %r, 32 | br label %columns
    columns: | %k = phi i64 [0, %rows], [%k.next, %columns] | %i = mul i64 %k, 32
    {load("x", "a", index="%first")}{load("y", "b")} %p = mul V16 %x, %y
    %s = call i16 @llvm.vector.reduce.add(V16 %p)
    %line = mul i64 %r, %n | %cell = add i64 %line, %k | %to = getelementptr i16, ptr %c, i64 %cell
    store i16 %s, ptr %to
    %k.next = add i64 %k, 1 | %more = icmp ult i64 %k.next, %n | br i1 %more, label %columns, label %row
    row: | %r.next = add i64 %r, 1 | %again = icmp ult i64 %r.next, %n
    br i1 %again, label %rows, label %end | end:""",
)
PROGRAMS["more_sums_than_the_pipe_holds"] = PRODUCT, [shorts(130, 130), shorts(130, 32), shorts(130, 32), 130]
