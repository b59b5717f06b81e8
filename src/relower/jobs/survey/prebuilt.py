"""Tell NVIDIA's prebuilt libraries by their kernels' names, where they are linked statically and have no file name.

A kernel counts by its own name or outermost namespace, or by a type that no public header declares. So one of a
user's does not, for having such a word in its name or for taking a `curandState`.
"""

import re
from collections.abc import Iterable

_CARD = "(maxwell|volta|turing|ampere|hopper)"
_COLLECTIVE = "(AllGather|AllReduce|Broadcast|Reduce|ReduceScatter|SendRecv)"
_OWN_NAMES = {
    "NCCL": rf"nccl(Sym|Symk)?DevKernel_\w+|ncclKernel_{_COLLECTIVE}_\w+|nccl{_COLLECTIVE}\w*Kernel_[a-z]+_[a-z]+\d+",
    "cuDNN": rf"cudnn|\w+__\dx_cudnn|{_CARD}_\w*\dcudnn_\w+|{_CARD}_[sh]cudnn_\w+|{_CARD}_lstm_\w+|RNN_persist_[fb]p"
    r"|sm\d+_xmma_(fprop|dgrad|wgrad|depthwise)_\w+|(implicit|explicit|precomputed)_convolve(Nd)?_[sd]gemm",
    "cuBLAS": r"cublasLt|cask_dev_cublas|\w+__\dx_cublas|sm\d+_xmma_gemm_\w+"
    rf"|{_CARD}_(\w+_)?g?[sdczhi]\d*gemm_(\w+_)?\d+x\d+_(\w+_)?[ntc]{{2}}",
    "cuRAND": r"curandMT19937\w+",
    "cuSOLVER": r"cusolver|cuds_\w+_kernel|getrf2_swap_col_per_cta|geqr2_gmem_large|labrd_compute_X_kernel",
    "cuSPARSE": "cusparse|cusparse[lL]t",
    "cuTENSOR": "cutensor_internal_namespace",
    "nvJPEG": "nvjpeg",
}
_PRIVATE_TYPES = {
    "cuBLAS": r"\d(cublas[A-Z][A-Za-z0-9]*Params|cublasGemvTensor)",
    "cuDNN": r"\dkernel_(conv|grad)_params",
    "cuFFT": r"\dkernel_arguments_tI|\dloadstore_modifier_t|\dfftAxii_t",
    "cuRAND": r"\drng_configI",
}
_OWN = {product: re.compile(pattern) for product, pattern in _OWN_NAMES.items()}
_PRIVATE = {product: re.compile(pattern) for product, pattern in _PRIVATE_TYPES.items()}
_MANGLED = re.compile(r"_ZN?L?(\d{1,4})")


def product_of(kernels: Iterable[str]) -> str | None:
    names = list(kernels)
    outermost, joined = set(map(_outermost, names)), "\n".join(name for name in names if name.startswith("_Z"))
    found = [product for product, pattern in _OWN.items() if any(map(pattern.fullmatch, outermost))]
    found += [product for product, pattern in _PRIVATE.items() if pattern.search(joined)]
    return next(iter(found), None)


def _outermost(name: str) -> str:
    found = _MANGLED.match(name)
    return name[found.end() : found.end() + int(found[1])] if found else name
