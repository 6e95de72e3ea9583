"""Boards before planted cameras: as exact corners, and as rendered pictures."""

from itertools import combinations

import numpy as np

from stenope.calibration.poses.bundle import lens_of, project
from stenope.calibration.poses.detection import Corners
from stenope.formats.images import write_png
from stenope.simulation.render import render
from stenope.simulation.targets import board_distance_m, board_pose, board_scene


def pixels_of(camera, points_world):
    points = points_world @ camera.cam_from_world[:3, :3].T + camera.cam_from_world[:3, 3]
    count = len(points)
    return project(np.tile(lens_of(camera), (count, 1)), np.full(count, camera.fisheye), points)


def corners_of(camera, board, world_from_board):
    return pixels_of(camera, board.points_m @ world_from_board[:3, :3].T + world_from_board[:3, 3])


def poses_of(board, count, nearer=1.0):
    return [board_pose(index, board_distance_m(board) / nearer) for index in range(count)]


def sightings_of(cameras, board, poses, noise_px=0.1):
    rng, ids = np.random.default_rng(0), np.arange(len(board.points_m))
    return {
        (name, str(index)): Corners(ids, rng.normal(corners_of(camera, board, pose), noise_px))
        for name, camera in cameras.items()
        for index, pose in enumerate(poses)
    }


def picture_of(camera, board, world_from_board):
    return render(board_scene(board, world_from_board), camera).image.mean(axis=2, keepdims=True)


def save_pictures(folder, camera, board, poses, names=None):
    for name, pose in zip(names or range(len(poses)), poses, strict=True):
        write_png(folder / f"{name}.png", (250 * picture_of(camera, board, pose)).astype(np.uint8))
    return folder


def worst_baseline_error(found, planted):
    def baseline(cameras, a, b):
        return np.linalg.norm(cameras[a].centre_world - cameras[b].centre_world)

    pairs = combinations(planted, 2)
    return max(abs(baseline(found, *pair) / baseline(planted, *pair) - 1) for pair in pairs)
