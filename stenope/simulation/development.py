"""What a camera does to its raw samples before it saves them. It correlates their noise."""

from dataclasses import dataclass

import cv2
import numpy as np

_DEMOSAICING = {
    "RGGB": cv2.COLOR_BayerRGGB2RGB_EA,
    "BGGR": cv2.COLOR_BayerBGGR2RGB_EA,
    "GRBG": cv2.COLOR_BayerGRBG2RGB_EA,
    "GBRG": cv2.COLOR_BayerGBRG2RGB_EA,
}


@dataclass(frozen=True)
class Development:
    """A camera's own processing. A mosaic is always demosaiced; the other steps are off by default.

    Attributes:
        sharpening: the share of the detail finer than a pixel or two that is added again.
        jpeg_quality: from 1 to 100, for 8-bit counts; None for no compression.
    """

    sharpening: float = 0.0
    jpeg_quality: int | None = None

    def develop(self, counts: np.ndarray, layout: str) -> np.ndarray:
        """Return (row, column, channel) uint8 or uint16 counts as the camera saves them."""
        if layout in _DEMOSAICING:
            counts = cv2.cvtColor(counts, _DEMOSAICING[layout])
        if self.sharpening:
            blurred = cv2.GaussianBlur(counts, (0, 0), 1)
            counts = cv2.addWeighted(counts, 1 + self.sharpening, blurred, -self.sharpening, 0)
        if self.jpeg_quality is not None:
            if counts.dtype != np.uint8:
                raise ValueError("JPEG holds 8 bits: give the sensor a bit depth of 8.")
            bgr, quality = np.atleast_3d(counts)[..., ::-1], self.jpeg_quality
            saved = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
            counts = np.atleast_3d(np.asarray(cv2.imdecode(saved, cv2.IMREAD_UNCHANGED)))[..., ::-1]
        return np.ascontiguousarray(np.atleast_3d(counts))
