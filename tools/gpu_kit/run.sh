#!/usr/bin/env bash
# bash run.sh OUTDIR [STEP...]. PYTHON names the interpreter, if python3 is not the one.
set -euo pipefail
kit=$(cd "$(dirname "$0")" && pwd)
python=${PYTHON:-python3}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Bytecode and compiled loops go to the scratch folder, so the kit itself may be read-only.
cp -R --no-preserve=mode "$kit/lib" "$work/lib"
shopt -s nullglob
for wheel in "$kit"/wheels/*.whl; do "$python" -m zipfile -e "$wheel" "$work/lib"; done
export PYTHONPATH="$work/lib${PYTHONPATH:+:$PYTHONPATH}" NUMBA_DISABLE_CUDA=1
export XDG_CACHE_HOME="${KIT_CACHE:-$work/cache}" CUDA_CACHE_PATH="$work/jit" CUDA_FORCE_PTX_JIT=0
"$python" -P -m tools.gpu_kit.runner "$kit" "$work" "$@"
