"""Kernels, evaluated a tile at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import kernels as gp
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from skherd._data import unmasked
from skherd._kernels import _profiles
from skherd._kernels._rows import Rows, chunks, like
from skherd._validation import Floats

KernelLike: TypeAlias = gp.Kernel | Callable[[Any, Any], ArrayLike]

# Expanding |x - y|^2 loses digits once |x|^2 / 2 and |y|^2 / 2 both pass this.
FAR = 2e3
RADIAL = gp.RBF, gp.Matern  # these exact types: a user's subclass may be anything


class Kernel:
    """A positive definite function of two rows.

    `embed` does the work that depends on one row alone, so that `between`, which
    runs once per tile, does not repeat it.
    """

    # 2 MB of values: they stay in cache, and threads seldom queue for the GIL. A power
    # of two would make a tile's rows compete for the same cache lines.
    tile_size = 520
    length_scale: Floats | None = None
    source: Any = None  # the kernel as the user gave it

    def embed(self, X: Rows) -> Any:
        return X

    def between(self, first: Any, second: Any) -> Floats:
        raise NotImplementedError

    def __call__(self, X: Rows, Y: Rows) -> Floats:
        return self.between(self.embed(X), self.embed(Y))

    def diagonal(self, X: Rows) -> Floats:
        blocks = (X[rows] for rows in chunks(X, 64))
        return np.concatenate([self(block, block).diagonal() for block in blocks])


class UsersKernel(Kernel):
    """Any function k(X, Y), whose results are checked."""

    def __init__(self, function: KernelLike, near: Rows) -> None:
        self.source, self.template = function, near[:0]

    def embed(self, X: Rows) -> Rows:
        return like(self.template, X)

    def between(self, first: Rows, second: Rows) -> Floats:
        result: Any = unmasked(self.source(first, second))
        values = np.array(
            result.toarray() if sparse.issparse(result) else result, dtype=np.float64
        )
        if values.shape != (shape := (first.shape[0], second.shape[0])):
            raise ValueError(
                f"kernel(X, Y) must return a value for each pair of rows, of shape "
                f"{shape}; got {values.shape}."
            )
        if not np.isfinite(values).all():
            raise ValueError("kernel(X, Y) returned a value that is not finite.")
        return values


@dataclass
class Scaled:
    """Centred rows in units of the length scale, with half their squared norms."""

    rows: Rows
    halves: Floats

    def __post_init__(self) -> None:
        self.is_far = self.halves.max() > FAR

    def __getitem__(self, rows: slice) -> "Scaled":
        return Scaled(self.rows[rows], self.halves[rows])

    def inner_products(self, other: "Scaled") -> Floats:
        if not sparse.issparse(self.rows):
            return self.rows @ other.rows.T
        # Transposing is the slow part, and `self` is often a single row.
        return safe_sparse_dot(other.rows, self.rows.T, dense_output=True).T.copy()

    def squared_distances(self, other: "Scaled") -> Floats:
        """Subtract the rows themselves, wherever the expansion would lose digits."""
        if not sparse.issparse(self.rows):
            return cdist(self.rows, other.rows, "sqeuclidean")
        tile = 2 * (
            np.add.outer(self.halves, other.halves) - self.inner_products(other)
        )
        far = np.flatnonzero(other.halves > FAR)
        for row in np.flatnonzero(self.halves > FAR):
            differences = other.rows[far] - self.rows[np.full(len(far), row)]
            tile[row, far] = row_norms(differences, squared=True)
        return tile


class Radial(Kernel):
    """A Matern kernel, which is Gaussian for infinite `nu`, times an amplitude."""

    length_scale: Floats

    def __init__(
        self, length_scale: Floats, nu: float, amplitude: float, centre: Rows
    ) -> None:
        self.length_scale, self.nu, self.amplitude = length_scale, nu, amplitude
        self.centre = centre
        self.is_sparse = sparse.issparse(centre)
        if self.is_sparse:
            self.tile_size = 1040  # a sparse product has a large fixed cost

    def embed(self, X: Rows) -> Scaled:
        X = like(self.centre, X)
        if self.is_sparse:
            rows = X - self.centre[np.zeros(X.shape[0], dtype=np.intp)]
            rows.data /= self.length_scale[rows.indices]
        else:
            rows = (X - self.centre) / self.length_scale
        return Scaled(rows, row_norms(rows, squared=True) / 2)

    def between(self, first: Scaled, second: Scaled) -> Floats:
        halves = first.halves, second.halves
        # A rough kernel would take the square root of the expansion's rounding.
        if (first.is_far and second.is_far) or (self.nu < 1 and not self.is_sparse):
            tile = first.squared_distances(second) / -2
            halves = np.zeros(len(tile)), np.zeros(len(tile.T))
        else:
            tile = first.inner_products(second)
        if self.nu == math.inf:
            _profiles.gaussian(tile, *halves)
        elif self.nu in (0.5, 1.5, 2.5):
            _profiles.matern(tile, *halves, self.nu)
        else:
            tile = _profiles.any_matern(np.add.outer(*halves) - tile, self.nu)
        if self.amplitude != 1:
            tile *= self.amplitude
        return tile

    def diagonal(self, X: Rows) -> Floats:
        return np.full(X.shape[0], self.amplitude)

    def slope(self) -> "Radial":
        """Return g such that grad_x k(x, y) = g(x, y) (y - x) / length_scale^2.

        This needs nu > 1.
        """
        ratio = 1 / (1 - 1 / self.nu)
        return Radial(
            self.length_scale / math.sqrt(ratio),
            self.nu - 1,
            self.amplitude * ratio,
            self.centre,
        )


def check_kernel(kernel: object, near: Rows) -> Kernel:
    """Return the kernel for rows that are like those in `near`, and not far off."""
    if not callable(kernel) or isinstance(kernel, type):
        raise ValueError(
            "kernel must be a kernel object of sklearn.gaussian_process.kernels, such "
            f"as RBF(1.0), or a function k(X, Y); got {kernel!r}."
        )
    amplitude, core = _factor(kernel)
    if type(core) not in RADIAL:
        if sparse.issparse(near) and not takes_sparse_rows(kernel):
            raise ValueError(
                f"kernel={kernel!r} cannot take sparse rows. Use RBF, Matern or a "
                "function k(X, Y) that can."
            )
        return UsersKernel(kernel, near)
    scales = np.asarray(core.length_scale, dtype=np.float64).ravel()
    nu = float(getattr(core, "nu", math.inf))
    if len(scales) not in (1, near.shape[1]):
        raise ValueError(
            f"kernel has {len(scales)} length scales for {near.shape[1]} features."
        )
    sizes = np.append(scales, amplitude)
    if not (np.isfinite(sizes).all() and sizes.min() > 0 and nu > 0):
        raise ValueError(
            "kernel needs a positive, finite length scale and constant, and a "
            f"positive nu; got {kernel!r}."
        )
    if _profiles.MAX_NU < nu < math.inf:
        raise ValueError(
            f"A Matern kernel overflows for nu above {_profiles.MAX_NU}; got {nu}. Use "
            "the RBF kernel, which is its limit."
        )
    radial = Radial(
        np.broadcast_to(scales, near.shape[1]), nu, amplitude, median_row(near)
    )
    radial.source = kernel
    return radial


def takes_sparse_rows(kernel: object) -> bool:
    """Tell whether the kernel may work on sparse rows, as most objects cannot."""
    return not isinstance(kernel, gp.Kernel) or type(_factor(kernel)[1]) in RADIAL


def _factor(kernel: Any) -> tuple[float, Any]:
    """Split off constant factors, and white noise, which k(X, Y) leaves out."""
    if type(kernel) in (gp.Sum, gp.Product):
        for this, other in [(kernel.k1, kernel.k2), (kernel.k2, kernel.k1)]:
            if (type(kernel), type(this)) == (gp.Sum, gp.WhiteKernel):
                return _factor(other)
            if (type(kernel), type(this)) == (gp.Product, gp.ConstantKernel):
                amplitude, core = _factor(other)
                return amplitude * float(this.constant_value), core
    return 1.0, kernel


def median_row(X: Rows) -> Rows:
    """Return the median row, which is as sparse as the rows and ignores outliers."""
    if not sparse.issparse(X):
        return np.median(X, axis=0, keepdims=True)
    columns, counts = np.unique(X.indices, return_counts=True)
    filled = columns[2 * counts > X.shape[0]]
    medians = np.median(X[:, filled].toarray(), axis=0)
    return sparse.csr_array((medians, filled, [0, len(filled)]), shape=(1, X.shape[1]))
