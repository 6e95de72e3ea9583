"""Poses of cameras that caught a moving board at different moments.

Reprojection errors weigh a board's sideways move far above its turn, and a bundle adjustment then
bends the rig to explain the moves. Here each picture gives a pose of the board, and the cameras are
placed so that those agree best, with turns and moves each weighed by how much they scatter.
"""

import numpy as np
from scipy import optimize
from scipy.spatial.transform import Rotation

from stenope.calibration.poses.uncertainty import jackknife_uncertainty

_ROUNDS = 3
_OUTLIER_SPREADS = 3.0


def averaged_poses(
    cam_from_world: np.ndarray,
    cam_from_board: np.ndarray,
    camera: np.ndarray,
    instant: np.ndarray,
    groups: np.ndarray,
) -> tuple[np.ndarray, float]:
    """Return better (camera, 4, 4) poses, and the least sure place's 95% uncertainty in metres.

    Args:
        cam_from_world: where to start. The first camera stays.
        cam_from_board: (picture, 4, 4), with the (picture,) indices ``camera`` and ``instant``.
        groups: (picture,) labels for the jackknife.
    """
    counts = np.bincount(instant)
    shared = counts[instant] > 1
    camera, instant, groups = camera[shared], instant[shared], groups[shared]
    start = np.linalg.inv(cam_from_world)
    boards = start[camera] @ cam_from_board[shared]
    first = np.zeros(len(counts), np.intp)
    first[instant] = np.arange(len(instant))
    turns = Rotation.from_matrix(boards[:, :3, :3] @ boards[first[instant], :3, :3].swapaxes(1, 2))
    sights = boards[:, :3, 3] - start[camera, :3, 3]

    def gaps(numbers: np.ndarray) -> np.ndarray:
        """(picture, 6) how far each board is turned and moved from its instant's mean."""
        steps = np.vstack([np.zeros(6), numbers.reshape(-1, 6)])[camera]
        turn = Rotation.from_rotvec(steps[:, :3])
        places = turn.apply(sights) + start[camera, :3, 3] + steps[:, 3:]
        poses = np.hstack([(turn * turns).as_rotvec(), places])
        sums = np.column_stack([np.bincount(instant, column) for column in poses.T])
        return poses - sums[instant] / counts[instant, None]

    numbers = np.zeros(6 * (len(start) - 1))
    for _ in range(_ROUNDS):
        sizes = np.abs(gaps(numbers)).reshape(-1, 2, 3)
        spreads = np.repeat(1.48 * np.median(sizes, axis=(0, 2)) + 1e-7, 3)
        fit = optimize.least_squares(
            lambda x, spreads=spreads: (gaps(x) / spreads).ravel(),
            numbers,
            loss="soft_l1",
            f_scale=_OUTLIER_SPREADS,
        )
        numbers = fit.x

    kept_rows = (np.repeat(groups != group, 6) for group in np.unique(groups))
    moves = np.array(
        [np.linalg.lstsq(fit.jac[kept], fit.fun[kept], rcond=None)[0] for kept in kept_rows]
    )
    uncertainties_m = jackknife_uncertainty(moves).reshape(-1, 6)[:, 3:]
    steps = numbers.reshape(-1, 6)
    start[1:, :3, :3] = Rotation.from_rotvec(steps[:, :3]).as_matrix() @ start[1:, :3, :3]
    start[1:, :3, 3] += steps[:, 3:]
    return np.linalg.inv(start), float(np.linalg.norm(uncertainties_m, axis=1).max())
