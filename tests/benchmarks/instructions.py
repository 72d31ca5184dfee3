"""Holds NumPy and PyTorch to AVX2, which most laptops have, unless the command says otherwise.

Both read these variables as they load, so import this module first.
"""

import os
import platform
import sys

AVX2 = {
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}

if {"--best", "--gpu"} & set(sys.argv):
    for name in [*AVX2, "OPENBLAS_L2_SIZE"]:
        os.environ.pop(name, None)
elif platform.machine() == "x86_64":
    os.environ.update(AVX2)
