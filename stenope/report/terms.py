"""What the reports' terms mean. Each report ends with those that it uses."""

TERMS = {
    "Counts": "The numbers that a picture's file holds.",
    "τ²": "The variance of the noise in the dark, in counts².",
    "κ": "The variance that each count of light adds.",
    "Black level": "The count that a pixel gives without light.",
    "Bend": "How far the variance lies off the fitted line at the brightest level.",
    "Fixed pattern": "The part of a pixel's error that is the same in every frame.",
    "Removed ÷ expected": (
        "The variance of what was removed, over that of the noise model. Near 1, just the noise "
        "went. Well below 1, some stayed. Well above 1, detail went with it."
    ),
    "Helping views": "How many views went into a pixel's result, its own included.",
    "Helping instants": "How many instants of each of those views went in, its own included.",
    "Disparity": "How many pixels a point moves from one view to the next. Near points move most.",
    "Tie points": "Points that were recognised in several views, and that place the views.",
    "Gain": "How bright a view is against the others.",
    "Vignetting": "How much darker a view's corners are than its middle.",
    "Row noise": "An offset that a whole row of pixels shares.",
    "RMS error": "The root of the mean squared error, which a few large errors raise.",
    "Held-out error": "The error on points that the fit did not see.",
    "Coverage": "The share of a camera's picture in which points were found.",
    "Baseline": "The distance between two cameras.",
    "Truth": "The mean of many frames of a still scene. It has a small error of its own.",
    "Uncertainty": "The expected error of the mean at one pixel.",
    "Drift": "How far the scene moved, across and in range, while it was recorded.",
    "Amplitude": "How much of the camera's own light came back. Less light gives noisier depth.",
    "Valid": "The share of pixels that have a usable depth.",
    "Flying": "A pixel on an edge, whose depth lies between two surfaces.",
    "Wrap distance": "The range past which a camera's depths begin again at zero.",
    "PSNR": "The largest true depth over the RMS error, in decibels. Higher is better.",
}
