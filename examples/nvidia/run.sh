#!/bin/sh
# From CUDA source to a cubin with no NVIDIA compiler, and one launch in the emulator. Writes to the current directory.
set -eu
clang -x cuda --cuda-device-only --cuda-gpu-arch=sm_80 -nocudainc -nocudalib -w \
    -Xclang -target-feature -Xclang +ptx70 -O2 -S -emit-llvm "$(dirname "$0")/kernels.cu" -o kernels.ll
relower compile kernels.ll --to sm_120 -o kernels.cubin

python -c "import numpy as np; np.save('x.npy', np.arange(1000, dtype='f4')); np.save('y.npy', np.ones(1000, 'f4'))"
relower run kernels.cubin --kernel saxpy --grid 8 --block 128 -o out.npz 1000 2.5 x.npy y.npy
