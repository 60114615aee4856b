"""The array libraries, behind one face."""

import ml_dtypes
import numpy as np

BF16 = np.dtype(ml_dtypes.bfloat16)


class NumPy:
    def put(self, array):
        return array.copy()

    def get(self, array):
        assert type(array) is np.ndarray
        return array


class CuPy:
    def __init__(self, cupy):
        self.cupy = cupy

    def put(self, array):
        return self.cupy.asarray(array)

    def get(self, array):
        assert type(array) is self.cupy.ndarray
        return array.get()


class PyTorch:
    def __init__(self, torch, device):
        self.torch, self.device = torch, device

    def put(self, array):
        if array.dtype == BF16:
            return self.put(array.astype(np.float32)).bfloat16()
        return self.torch.from_numpy(array.copy()).to(self.device)

    def get(self, tensor):
        assert (type(tensor), tensor.device) == (self.torch.Tensor, self.device)
        if tensor.dtype == self.torch.bfloat16:
            return self.get(tensor.float()).astype(BF16)
        return tensor.cpu().numpy()


def sample(shape, dtype=np.float32, seed=0):
    """Small whole floats, whose sums are exact, or integers from the whole range."""
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.array(random.integers(limits.min, limits.max, shape, dtype, True))
    low = 0 if dtype.kind == "b" else -2
    return np.array(random.integers(low, low + (5 if low else 2), shape)).astype(dtype)


def check(library, function, reference, *types, view=lambda x: x, rtol=0.0):
    """Compares on arrays of these shapes and element types.

    The second round has other data and repeats the first; the third has `out=`.
    """
    for seed in range(3):
        arrays = [sample(*type_, seed=7 * seed + i) for i, type_ in enumerate(types)]
        expected = np.asarray(reference(*map(view, arrays)))
        operands = [view(library.put(array)) for array in arrays]
        out = library.put(np.full_like(expected, 99)) if seed == 2 else None
        result = function(*operands, out=out)
        assert out is None or result is out
        actual = library.get(result)
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        if rtol:
            wide = actual.astype(float), expected.astype(float)
            np.testing.assert_allclose(*wide, rtol=rtol, atol=rtol)
        else:
            np.testing.assert_array_equal(actual, expected)
