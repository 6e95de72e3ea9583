"""The thesis's equations, written out plainly in float64, for the kernels to be checked against."""

import numpy as np


def patch(image, corner, side):
    """A patch's values by channel, row and column."""
    row, column = corner
    return image[row : row + side, column : column + side].transpose(2, 0, 1).ravel().astype(float)


def warped(geometry, view, reference, corner, disparity, side):
    """W: the corner of the patch whose centre is nearest to where the reference's centre goes."""
    centre = [corner[1] + side // 2, corner[0] + side // 2, 1, disparity]
    x, y, w, _ = geometry.pixel_from_pixel(view, reference) @ centre
    return int(np.floor(y / w + 0.5)) - side // 2, int(np.floor(x / w + 0.5)) - side // 2


def depth_cost(images, geometry, reference, corner, disparity, side, variance):
    """The exponent of (10)."""
    own = patch(images[reference], corner, side)
    there = [warped(geometry, m, reference, corner, disparity, side) for m in range(len(images))]
    return sum(
        np.sum((patch(image, at, side) - own) ** 2 / variance)
        for image, at in zip(images, there, strict=True)
    )


def distance(images, first_corners, second_corners, side):
    """(5)"""
    return sum(
        np.sum((patch(image, p, side) - patch(image, q, side)) ** 2)
        for image, p, q in zip(images, first_corners, second_corners, strict=True)
    )


def rank(singular_values, size):
    """(8)"""
    squares = singular_values**2
    residuals = [squares[kept:].sum() / size for kept in range(len(squares) + 1)]
    return int(np.argmin(np.abs(np.array(residuals) - 1)))


def projector(matrix):
    """Onto as many of the right singular vectors as (8) keeps, with that count."""
    _, singular_values, right = np.linalg.svd(matrix, full_matrices=False)
    basis = right[: rank(singular_values, matrix.size)]
    return basis.T @ basis, basis


def pca(patches, tau2, kappa):
    """(6) and (7), on (patch, value); gives the denoised patches and C."""
    mean = patches.mean(axis=0)
    sigma = np.sqrt(tau2 + kappa * mean)
    normalised = (patches - mean) / sigma
    onto, basis = projector(normalised)
    return mean + normalised @ onto * sigma, len(basis)


def tensor(array, tau2, kappa):
    """(9), on (view, location, value); gives the denoised array and CJL."""
    mean = array.mean(axis=(0, 1))
    sigma = np.sqrt(tau2 + kappa * mean)
    normalised = (array - mean) / sigma
    _, u = projector(normalised.reshape(-1, array.shape[2]))
    core = normalised @ u.T
    onto_locations, v = projector(core.transpose(0, 2, 1).reshape(-1, array.shape[1]))
    onto_views, w = projector(core.transpose(1, 2, 0).reshape(-1, array.shape[0]))
    kept = np.einsum("mn,kl,nlc,ci->mki", onto_views, onto_locations, core, u, optimize=True)
    return mean + kept * sigma, len(u) * len(v) * len(w)


def aggregate(shape, corners, patches, weights, side):
    """The weighted mean of the patches over each pixel of one view; NaN where there is none."""
    sums, totals = np.zeros(shape), np.zeros(shape)
    for (row, column), values, weight in zip(corners, patches, weights, strict=True):
        square = np.s_[row : row + side, column : column + side]
        sums[square] += weight * values.reshape(-1, side, side).transpose(1, 2, 0)
        totals[square] += weight
    return sums / np.where(totals > 0, totals, np.nan)
