"""Compiles matrix products and reductions for the tensors that they are given.

`tenon.matmul`, `tenon.sum` and the like take PyTorch, JAX, CuPy or NumPy arrays,
and `tenon.compile(text)` turns a whole program into such a function. Importing this
package touches no GPU driver and imports no framework.
"""

from tenon import _native
from tenon._attention import attention
from tenon._caches import CacheStats, allow_compiles, cache_stats
from tenon._einsum import einsum
from tenon._function import Estimate, Function, compile
from tenon._native import NotCachedError
from tenon._norms import layer_norm, log_softmax, rms_norm, softmax
from tenon._products import linear, matmul
from tenon._reductions import (
    all,
    amax,
    amin,
    any,
    argmax,
    argmin,
    logsumexp,
    mean,
    prod,
    sum,
    var,
)

__version__: str = _native.version

__all__ = [
    "CacheStats",
    "Estimate",
    "Function",
    "NotCachedError",
    "all",
    "allow_compiles",
    "amax",
    "amin",
    "any",
    "argmax",
    "argmin",
    "attention",
    "cache_stats",
    "compile",
    "einsum",
    "layer_norm",
    "linear",
    "log_softmax",
    "logsumexp",
    "matmul",
    "mean",
    "prod",
    "rms_norm",
    "softmax",
    "sum",
    "var",
]
