"""GenICam's 2D pixel formats: what their names say, and how their bytes become counts."""

import re
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

_NAME = re.compile(r"(Mono|Bayer(?:RG|GR|GB|BG)|RGBa?|BGRa?)(8|10|12|14|16)(p|Packed)?")
_MOSAICS = {"BayerRG": "RGGB", "BayerGR": "GRBG", "BayerGB": "GBRG", "BayerBG": "BGGR"}
_LEAST_NOISY_PIXELS = 16  # So many hot pixels cannot all have four bits clear by chance.
KNOWN_FORMATS = "Mono8, Mono10, Mono12, Mono12p, Mono12Packed, Mono16, their Bayer kin, or RGB8"


@dataclass(frozen=True)
class PixelFormat:
    """A format that keeps the sensor's counts.

    Attributes:
        channels: in their order on the wire, such as ``BGRa``; ``Y`` for grey and mosaics.
        packing: how two 12-bit samples share three bytes, if they do.
    """

    name: str = field(compare=False)  # Libraries call one format RGB8 or RGB8Packed.
    bit_depth: int
    channels: str
    bayer: str | None
    packing: Literal["p", "Packed"] | None

    @property
    def bits_per_pixel(self) -> int:
        """The room that a pixel takes on the link."""
        sample_bits = 12 if self.packing else 8 if self.bit_depth == 8 else 16
        return sample_bits * len(self.channels)

    def decode(self, data: np.ndarray, width: int, height: int, padding_x: int = 0) -> np.ndarray:
        """Return a new (H, W) or RGB (H, W, 3) array from a frame's (N,) bytes.

        Raises ``ValueError`` if there are too few of them.
        """
        rows = without_padding(data, width, height, self.bits_per_pixel, padding_x)
        if self.packing:
            return _unpack_12(rows, self.packing)[: width * height].reshape(height, width)
        samples = rows.view(np.uint8 if self.bit_depth == 8 else "<u2").reshape(height, width, -1)
        if self.channels == "Y":
            return samples[..., 0].copy()
        return samples.take([self.channels.index(channel) for channel in "RGB"], axis=2)


def pixel_format(name: str) -> PixelFormat | None:
    """Return the format of that name, or ``None`` if it is not one that we can record."""
    match = _NAME.fullmatch(name)
    if match is None:
        return None
    family, bit_depth, suffix = match[1], int(match[2]), match[3]
    if family.startswith(("RGB", "BGR")):
        # GigE Vision's older names, such as RGB8Packed, only mean interleaved.
        return None if suffix == "p" else PixelFormat(name, bit_depth, family, None, None)
    if suffix and bit_depth != 12:
        return None
    packing: Literal["p", "Packed"] | None = "p" if suffix == "p" else "Packed" if suffix else None
    return PixelFormat(name, bit_depth, "Y", _MOSAICS.get(family), packing)


def format_name(bit_depth: int, channels: int, bayer: str | None) -> str:
    """Return the name of the unpacked format of such a picture."""
    families = {pattern: family for family, pattern in _MOSAICS.items()}
    return f"{families[bayer] if bayer else 'Mono' if channels == 1 else 'RGB'}{bit_depth}"


def without_padding(
    data: np.ndarray, width: int, height: int, bits_per_pixel: int, padding_x: int
) -> np.ndarray:
    """Return the (N,) bytes of a frame's pixels alone; raise ``ValueError`` if some are missing."""
    if not padding_x:
        size = -(-width * height * bits_per_pixel // 8)
        return data[:size].reshape(size)
    row_bytes = -(-width * bits_per_pixel // 8)
    stride = row_bytes + padding_x
    return data[: stride * height].reshape(height, stride)[:, :row_bytes].ravel()


def _unpack_12(data: np.ndarray, packing: str) -> np.ndarray:
    """Bytes AB CD EF are 0xDAB, 0xEFC in the 'p' formats, and 0xABD, 0xEFC in 'Packed' ones."""
    first, shared, last = np.pad(data, (0, -len(data) % 3)).reshape(-1, 3).T.astype(np.uint16)
    low = shared & 0x0F
    even = (low << 8) | first if packing == "p" else (first << 4) | low
    return np.stack([even, (last << 4) | (shared >> 4)], axis=1).ravel()


def is_byte_swapped(samples: np.ndarray) -> bool | None:
    """Return whether 16-bit ``samples`` came big-endian, or ``None`` if they cannot tell.

    The original Blackfly GigE sends them so, whatever it is set to. Its 12 bits stand at the top,
    so read wrongly, bits 8 to 11 are the unused ones and bits 12 to 15 hold the noise. No picture
    looks like that.
    """
    if np.bitwise_or.reduce(samples, axis=None) & 0x0F00:
        return False
    top = samples >> 12
    noisy = np.count_nonzero(top) >= _LEAST_NOISY_PIXELS and top.min() != top.max()
    saturated = top.min() > 0 and (samples & 0xFF).min() == 0xFF
    return True if noisy or saturated else None
