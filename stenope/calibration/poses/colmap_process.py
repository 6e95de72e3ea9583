"""The program that runs pycolmap, in a process of its own. It is given a folder with a job.

pycolmap and OpenCV each bring a zlib, and in one process they can abort it. So nothing here may
import OpenCV. Pixels are in COLMAP's convention, with the first one's centre at (0.5, 0.5).
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

JOB_FILE, RESULT_FILE, IMAGE_FOLDER = "job.json", "result.npz", "images"

_MOST_EXHAUSTIVE = 60
# Angles for the starting pair and for a point, in degrees: a walk round, then an array's baseline.
_ANGLES_DEG = ((8.0, 1.0), (2.0, 0.3), (0.5, 0.1))


def reconstruct(folder: Path) -> None:
    """Write the poses, lenses and tracks of the largest model, if there is one."""
    import pycolmap

    job = json.loads((folder / JOB_FILE).read_text(encoding="utf-8"))
    database, images = folder / "features.db", folder / IMAGE_FOLDER
    count = sum(len(lens["images"]) for lens in job["lenses"])
    pycolmap.set_random_seed(0)

    # Imported first, the images are numbered in order, whichever thread then reads them.
    pycolmap.Database.open(database).close()
    for lens in job["lenses"]:
        reader = pycolmap.ImageReaderOptions(
            camera_model=lens["model"], camera_params=",".join(map(str, lens["params"]))
        )
        pycolmap.import_images(database, images, pycolmap.CameraMode.SINGLE, lens["images"], reader)
    extraction = pycolmap.FeatureExtractionOptions(num_threads=job["threads"], use_gpu=False)
    extraction.sift.max_num_features = job["feature_count"]
    extraction.sift.peak_threshold = 0.004
    pycolmap.extract_features(database, images, extraction_options=extraction)
    matching = pycolmap.FeatureMatchingOptions(num_threads=job["threads"], use_gpu=False)
    verification = pycolmap.TwoViewGeometryOptions(detect_watermark=False)
    verification.ransac.random_seed = 0
    match = pycolmap.match_exhaustive if count <= _MOST_EXHAUSTIVE else pycolmap.match_sequential
    match(database, matching_options=matching, verification_options=verification)

    best = None
    for attempt, angles_deg in enumerate(_ANGLES_DEG):
        options = _mapping_options(pycolmap, job["fit_lenses"], *angles_deg)
        (output := folder / f"models-{attempt}").mkdir()
        models = pycolmap.incremental_mapping(database, images, output, options).values()
        before = best.num_reg_images() if best else 0
        best = max(filter(None, [best, *models]), key=lambda m: m.num_reg_images(), default=None)
        if best and best.num_reg_images() in (count, before):
            break
    if best and best.num_points3D():
        np.savez(folder / RESULT_FILE, **_arrays(best))


def _mapping_options(pycolmap: Any, fit_lenses: bool, start_deg: float, point_deg: float) -> Any:
    options = pycolmap.IncrementalPipelineOptions(
        num_threads=1,
        random_seed=0,
        min_model_size=2,
        max_num_models=3,
        init_num_trials=30,
        extract_colors=False,
        ba_refine_focal_length=fit_lenses,
        ba_refine_extra_params=False,
        ba_global_function_tolerance=1e-5,
        ba_local_function_tolerance=1e-4,
        ba_global_frames_ratio=1.4,
        ba_global_points_ratio=1.4,
        ba_global_max_refinements=2,
    )
    options.mapper.abs_pose_refine_focal_length = fit_lenses
    options.mapper.abs_pose_refine_extra_params = False
    options.mapper.abs_pose_min_num_inliers = 20
    options.mapper.init_min_num_inliers = 60
    options.mapper.init_min_tri_angle = start_deg
    options.mapper.filter_min_tri_angle = options.triangulation.min_angle = point_deg
    options.triangulation.ignore_two_view_tracks = False
    return options


def _arrays(model: Any) -> dict[str, Any]:
    placed = sorted((model.images[one] for one in model.reg_image_ids()), key=lambda i: i.name)
    point_ids = sorted(model.points3D)
    index_of = {point_id: index for index, point_id in enumerate(point_ids)}
    tracks = [
        (view, index_of[point.point3D_id], *point.xy)
        for view, image in enumerate(placed)
        for point in image.points2D
        if point.has_point3D()
    ]
    return {
        "names": [image.name for image in placed],
        "cam_from_world": [image.cam_from_world().matrix() for image in placed],
        "focal_px": [model.cameras[image.camera_id].mean_focal_length() for image in placed],
        "points": [model.points3D[point_id].xyz for point_id in point_ids],
        "tracks": tracks,
    }


if __name__ == "__main__":
    reconstruct(Path(sys.argv[1]))
