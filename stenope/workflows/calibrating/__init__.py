"""The two calibration jobs: frames in; a calibration, its report and its exports out."""
