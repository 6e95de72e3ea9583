"""Small videos, written by OpenCV itself."""

import cv2
import numpy as np


def save_video(path, images, codec="FFV1", rate_hz=30.0):
    """Save (row, column) grey or (row, column, 3) RGB pictures, of 8 bits or grey of 16."""
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = None
    for image in images:
        if writer is None:
            depth = cv2.CV_16U if image.dtype == np.uint16 else cv2.CV_8U
            settings = [cv2.VIDEOWRITER_PROP_DEPTH, depth, cv2.VIDEOWRITER_PROP_IS_COLOR]
            settings.append(int(image.ndim == 3))
            tag, size = cv2.VideoWriter.fourcc(*codec), image.shape[1::-1]
            writer = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, tag, rate_hz, size, settings)
        writer.write(np.ascontiguousarray(image[..., ::-1] if image.ndim == 3 else image))
    writer.release()
    return path


def random_frames(shape, dtype=np.uint8, seed=0):
    return np.random.default_rng(seed).integers(0, np.iinfo(dtype).max, shape, dtype)


def pixels(footage):
    """Return every frame as (instant, view, row, column, channel)."""
    return np.array([[one.read() for one in views.values()] for views in footage.instants.values()])
