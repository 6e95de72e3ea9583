"""A camera's program: snap.py FILE NAME EXPOSURE_US [PYTHON_TO_RUN_FIRST [WORD ...]]

The picture's first count is the exposure, and its second the code of the name's first letter.
"""

import struct
import sys

output, name, exposure_us, *rest = sys.argv[1:]
width, height = 8, 6
if rest:
    exec(rest[0])
counts = [int(exposure_us), ord(name[0]), *range(width * height - 2)]
with open(output, "wb") as file:  # noqa: PTH123
    file.write(f"P5 {width} {height} 65535\n".encode() + struct.pack(f">{len(counts)}H", *counts))
