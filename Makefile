PYTHON ?= python3
BIN := .venv/bin

.PHONY: test agreement bench lint demo fuzz half-sweep connex-fuzz compiler-fuzz connex-bench emulator-bench random-kernels \
	fault-injection gpu-kit gpu-kit-rehearsal \
	op-db programs \
	selftest-kernels test-gpu corpus digests twins sweep compilers nvidia-fuzz nvidia-bench native checks mutations install-check \
	mine targets word-agreement fix-kills release-sets

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

# `make test SEED=7` shuffles the files, and the tests in each.
test: .venv/installed
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile \
		$(if $(SEED),--random-order-seed=$(SEED) --no-loadscope-reorder)

agreement: .venv/installed
	$(BIN)/python -m tools.agreement cpm-kernels faiss-gpu-cu11
	$(BIN)/python -m tools.form_agreement

word-agreement: .venv/installed
	$(BIN)/python -m tools.word_agreement sm_100,sm_103,sm_110

bench: .venv/installed
	$(BIN)/python -m benchmarks.cubins --torch
	$(BIN)/python -m benchmarks.wheels --torch
	$(BIN)/python -m benchmarks.ported_code --torch --chart docs/cycles.svg

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The demo needs none of the tests' compilers.
.venv/runnable: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

demo: .venv/runnable
	$(BIN)/relower port "$$($(BIN)/python -m tools.corpus cpm-kernels)" --to sm_120 --overwrite

fuzz: .venv/installed
	$(BIN)/python -m tools.fuzz_containers
	$(BIN)/python -m tools.fuzz_records

# Every system call that changes a file fails in turn. Needs strace.
fault-injection: .venv/installed
	$(BIN)/python -m tests.jobs.fault_injection

compiler-fuzz: .venv/installed
	$(BIN)/python -m tools.fuzz_compiler

# Half precision on the simulated Connex-S beside NumPy, for 2^28 pairs.
half-sweep: .venv/installed
	$(BIN)/python -m tests.legalize.half_sweep

# Seeded programs on the simulated Connex-S beside LLVM's own run.
connex-fuzz: .venv/installed
	$(BIN)/python -m tests.backends.connex.random_programs 0 160
	$(BIN)/python -m tests.backends.connex.random_memory 0 400

connex-bench: .venv/installed
	$(BIN)/python -m benchmarks.connex

emulator-bench: .venv/installed
	$(BIN)/python -m benchmarks.emulator

# torch's operator samples under `relower emulate`. A run that was stopped goes on where it was.
op-db: .venv/installed
	$(BIN)/python -m tools.op_db 2.0.1 120
	$(BIN)/python -m tools.op_db 2.0.1 90
	$(BIN)/python -m tools.op_db 2.4.1 120

programs: .venv/installed
	$(BIN)/python -m tools.programs

random-kernels: .venv/installed
	$(BIN)/python -m tools.random_kernels 1000

selftest-kernels: .venv/installed
	$(BIN)/python -m tools.build_selftest
	$(BIN)/python -m tools.cuda_ir

# A fault spoils the card for the rest of the process, so the first failure ends the run.
test-gpu: .venv/installed
	$(BIN)/python -m pytest --exitfirst --may-skip=none -m gpu tests/emulate/sass/test_cpm_kernels.py

gpu-kit: .venv/installed
	$(BIN)/python -m tools.gpu_kit.build $(TO)

# The kit on the stand-in driver. PYTHON must be 3.12.
gpu-kit-rehearsal: gpu-kit
	$(BIN)/python -m tests.gpu_kit.rehearse $(PYTHON) $(or $(SM),90)

# To compare before and after a change that should keep every ported byte.
digests: .venv/installed
	$(BIN)/python -m tools.digests

# The tests that `make test` runs for only some of sm_100, sm_103 and sm_110, for all three.
targets: .venv/installed
	RELOWER_ALL_TARGETS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile \
		tests/retarget tests/sass tests/check tests/emulate/sass tests/containers/cubin tests/backends/nvidia \
		tests/test_new_target.py

corpus: .venv/installed
	$(BIN)/python -m tools.coverage

# Our sm_90 ports beside the sm_90 code that three wheels ship, in the emulator.
twins: .venv/installed
	RELOWER_ALL_TWINS=1 $(BIN)/python -m pytest tests/emulate/sass/test_twins.py

# Every PTX instruction, type and modifier: ported, checked and emulated.
sweep: .venv/installed
	$(BIN)/python -m tools.sweep

# The same and the random kernels, by the compilers of CUDA 11.7 to 13.0, and of older ones if NVRTCS names their libnvrtc.
compilers: .venv/installed
	$(BIN)/python -m tools.compilers $(NVRTCS)

# Seeded scalar programs, compiled for a GPU and emulated, beside LLVM's own run on the CPU.
nvidia-fuzz: .venv/installed
	$(BIN)/python -m tests.backends.nvidia.random_programs 0 2000

nvidia-bench: .venv/installed
	$(BIN)/python -m benchmarks.nvidia

native: .venv/installed
	$(BIN)/python -m benchmarks.checks native

checks: .venv/installed
	$(BIN)/python -m benchmarks.checks ports cpm-kernels faiss-gpu-cu11

mutations: .venv/installed
	$(BIN)/python -m pip install --quiet basalt-sass==1.0.0
	$(BIN)/python -m benchmarks.mutations --basalt $(BIN)/basalt
	for sm in 100 103 110; do $(BIN)/python -m benchmarks.mutations --to $$sm --quick || exit; done

# `relower fix` and its undo, killed at random moments.
fix-kills: .venv/installed
	$(BIN)/python -m tests.jobs.fix_kills 50

release-sets: .venv/installed
	$(BIN)/python -m tools.release_sets

install-check: .venv/installed
	$(BIN)/python -m tools.install_check $(PYTHONS)

mine: .venv/installed
	$(BIN)/python -m tools.mine_native
