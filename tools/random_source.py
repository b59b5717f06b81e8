"""Seeded random CUDA kernels whose results depend neither on the order of threads nor on the compiler."""

from random import Random

THREADS, BLOCKS, OUTPUTS = 96, 2, 40
WORDS, SINGLES, DOUBLES = 24, 6, 4  # of the structure that is passed by value

PRELUDE = f"""
typedef unsigned u32; typedef unsigned long long u64;
struct Arguments {{ u32 u[{WORDS}]; float f[{SINGLES}]; double d[{DOUBLES}]; u64 l[2]; }};
__constant__ u32 table[16] = {{3, 141, 59, 265, 35, 89, 79, 323, 84, 626, 43, 383, 27, 950, 28, 841}};
__device__ u32 global[8] = {{2, 71, 828, 18, 28, 459, 45, 235}};
__device__ __noinline__ u32 stir(u32 a, u32 b) {{ return a & 1 ? a * b + 7 : a / (b | 1); }}
__device__ __noinline__ u32 count(u32 a, u32 b) {{ while (a & 3) a = (a >> 1) + (b & 4), b >>= 1; return a + b; }}
__device__ __noinline__ u32 fetch(const u32* p, u32 a) {{ return p[a & 7] ^ a; }}
__device__ u32 (*helpers[2])(u32, u32) = {{stir, count}};
__device__ u32 bits(float x) {{ return x != x ? 1 : __float_as_uint(x); }}
__device__ u64 bits(double x) {{ return x != x ? 1 : __double_as_longlong(x); }}
__device__ u32 halves(u32 a, u32 b, u32 c) {{
  asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c)); return a; }}
__device__ u32 dot(u32 a, u32 b, u32 c) {{ asm("dp4a.u32.u32 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c)); return a; }}
#if __CUDACC_VER_MAJOR__ < 12
#define __maxnreg__(n) __launch_bounds__(256, n < 48 ? 6 : 1)
#endif
"""

# Capitals stand for an expression of that type: Unsigned, Long, Float, Double, Condition.
_EXPRESSIONS = {
    "U": """U + U; U - U; U * U; U + U + U; U * U + U; U ^ U; U & U | U; ~U; U << (U & 31); U >> (U & 31);
        (u32)((int)U >> (U & 31)); min(U, U); (u32)max((int)U, (int)U); __umulhi(U, U); (u32)__mulhi(U, U);
        U / (U | 1); U % 37; (u32)__popc(U); (u32)__clz(U); __brev(U); __byte_perm(U, U, U & 0x7777);
        __funnelshift_r(U, U, U); dot(U, U, U); C ? U : U; C ? U : U; (u32)(short)U; (u32)L; (u32)(L >> 32);
        bits(F); (u32)__float2int_rz(F); (u32)(bits(D) >> 20); halves(U, U, U); table[U & 15]; global[U & 7];
        in[U & 255]; own[U & 7]; a.u[U & 15]; stir(U, U); count(U, U); fetch(C ? in : (const u32*)own, U)""",
    "L": """L + L; L - L; L * L; (u64)U * U + L; (u64)((long long)(int)U * (int)U); L ^ L; L << (U & 63);
        L >> (U & 63); L - (L << 3); C ? L : L; min(L, L); __umul64hi(L, L); L % (L | 1); bits(D)""",
    "F": """__fadd_rn(F, F); __fmul_rn(F, F); __fmaf_rn(F, F, F); __fmaf_rn(F, F, F); __fmaf_rd(F, F, F); -F; fabsf(F);
        fminf(F, F); C ? F : F; (float)(short)U; __uint2float_rz(U); __fdiv_rn(F, F); __fsqrt_rn(fabsf(F));
        floorf(F); __saturatef(F); (float)D""",
    "D": """__dadd_rn(D, D); __dmul_rn(D, D); __fma_rn(D, D, D); -D; fmax(D, D); C ? D : D; (double)F; (double)(int)U;
        __ddiv_rn(D, D)""",
    "C": "U < U; (int)U >= (int)U; (U & 3) == 0; (U & 8) != 0; (U & 8) != 0; L > L; F < F; D >= D; C && C; C || C",
}
_FORMS = {kind: [each.strip() for each in text.split(";")] for kind, text in _EXPRESSIONS.items()}
_TYPES = {"U": "u32", "L": "u64", "F": "float", "D": "double"}
_ARGUMENTS = {"U": WORDS, "L": 2, "F": SINGLES, "D": DOUBLES}


class _Writer:
    def __init__(self, seed: int) -> None:
        self.random = Random(seed)
        pick = self.random.randint
        self.variables = {"U": pick(3, 22), "L": pick(0, 3), "F": pick(0, 6), "D": pick(0, 2) * pick(0, 1)}
        self.calls_through_pointers = pick(0, 7) == 0
        self.loops = 0

    def variable(self, kind: str) -> str:
        return f"{kind.lower()}{self.random.randrange(self.variables[kind])}"

    def leaf(self, kind: str) -> str:
        luck = self.random.random()
        if luck < 0.6 and self.variables[kind]:
            return self.variable(kind)
        if luck < 0.85:
            return f"a.{kind.lower()}[{self.random.randrange(_ARGUMENTS[kind])}]"
        if kind in "FD":
            return f"({self.random.uniform(-9, 9):.4f}{'f' * (kind == 'F')})"
        number = f"{self.random.getrandbits(self.random.choice((4, 12, 32)))}u{'ll' * (kind == 'L')}"
        return self.random.choice((number, number, "t", "blockIdx.x", "blockDim.x")) if kind == "U" else number

    def fill(self, form: str, depth: int = 2) -> str:
        return "".join(self.expression(letter, depth) if letter in _FORMS else letter for letter in form)

    def expression(self, kind: str, depth: int) -> str:
        if kind == "C" and depth <= 0:
            return f"({self.variable('U')} & {1 << self.random.randrange(8)}) != 0"
        if kind != "C" and (depth <= 0 or self.random.random() < 0.3):
            return self.leaf(kind)
        return f"({self.fill(self.random.choice(_FORMS[kind]), depth - 1)})"

    def block(self, depth: int, in_loop: bool) -> str:
        return " ".join(self.statement(depth, in_loop) for _ in range(self.random.randint(1, 3)))

    def statement(self, depth: int, in_loop: bool) -> str:
        luck, word = self.random.random(), self.variable("U")
        if depth and luck < 0.14:
            branches = f"{{ {self.block(depth - 1, in_loop)} }} else {{ {self.block(depth - 1, in_loop)} }}"
            return f"if ({self.fill('C', 1)}) {branches}"
        if depth and luck < 0.28:
            self.loops += 1
            i, bound = f"i{self.loops}", self.random.choice((word, word, self.leaf("U")))
            head = f"for (u32 {i} = 0, n = {bound} & 3; {i} <= n; {i}++)"
            return f'_Pragma("unroll 1") {head} {{ {word} += {i}; {self.block(depth - 1, True)} }}'
        if depth and luck < 0.32:
            cases = " ".join(
                f"case {at}: {self.statement(0, False)} break;" for at in range(self.random.choice((3, 9)))
            )
            return f"switch ({word} % 11) {{ {cases} }}"
        if in_loop and luck < 0.4:
            return f"if ({self.fill('C', 1)}) {self.random.choice(('break', 'continue'))};"
        if luck > 0.82:
            return self.fill(self.random.choice(self.effects(word)), 1)
        kind = self.random.choice([kind for kind, count in self.variables.items() for _ in range(count)])
        return f"{self.variable(kind)} {'^=' if kind in 'UL' else '='} {self.expression(kind, 2)};"

    def effects(self, word: str) -> list[str]:
        """Statements that touch memory which is the thread's own, or whose order does not matter."""
        forms = ["own[U & 7] = U;", "mine[U & 1] += U;", f"{word} += mine[U & 1];", "out[0] ^= U;"]
        forms += ["atomicAdd(sums + (U & 15), U);", "atomicAdd(sums + (U & 15), 1);", "atomicXor(total + (U & 3), U);"]
        forms += [f"{word} += fetch(C ? in : shown, U);", f"{word} ^= shown[U & 63];"]
        return forms + [f"{word} += helpers[U & 1](U, U);"] * 3 * self.calls_through_pointers

    def exchange(self) -> str:
        """Only where all threads of the block arrive."""
        word = self.variable("U")
        forms = [
            "__syncthreads(); shown[t] = U; __syncthreads();",
            f"{word} += __shfl_xor_sync(~0u, U, U & 31);",
            f"{word} ^= __ballot_sync(~0u, C);",
            f"{word} += __reduce_add_sync(~0u, U);",
            f"{word} += __syncthreads_count(C);",
            f"if (t & 16) {word} += __shfl_xor_sync(0xffff0000u, U, 3);",
        ]
        return self.fill(self.random.choice(forms), 1)

    def kernel(self, name: str) -> str:
        names = [(kind, f"{kind.lower()}{at}") for kind, count in self.variables.items() for at in range(count)]
        limit = self.random.choice((24, 24, 28, 32, 32, 40, 64, 255))
        lines = [
            f'extern "C" __global__ void __maxnreg__({limit}) {name}',
            "(const u32* in, u32* out, u32* total, Arguments a) {",
            f"__shared__ u32 shown[{THREADS}], sums[{THREADS}]; extern __shared__ u32 dynamic[];",
            "u32 t = threadIdx.x, own[8], *mine = dynamic + 2 * t;",
            f"out += (blockIdx.x * blockDim.x + t) * {OUTPUTS};",
            "for (int i = 0; i < 8; i++) own[i] = t * i;",
            "shown[t] = in[t]; sums[t] = 0; mine[0] = t; mine[1] = 1; __syncthreads();",
        ]
        for at, (kind, variable) in enumerate(names):
            start = f"in[(t + {at * 7} + blockIdx.x) & 255]"
            lines.append(f"{_TYPES[kind]} {variable} = {start if kind in 'UL' else f'(signed char){start}'};")
        for _ in range(self.random.randint(3, 6)):
            lines += [self.block(2, False), self.exchange()]
        for at, (kind, variable) in enumerate(names, start=2):
            value = variable if kind in "UL" else f"bits({variable})"
            lines.append(f"out[{at}] = {value if kind in 'UF' else f'{value} ^ {value} >> 32'};")
        return "\n  ".join([*lines, "__syncthreads(); out[1] = sums[t] + mine[0] + mine[1] + own[u0 & 7];"]) + "\n}\n"


def source(seeds: range) -> str:
    """One file, with a kernel named k<seed> for each."""
    return PRELUDE + "".join(_Writer(seed).kernel(f"k{seed}") for seed in seeds)
