# Sixteen simulated colour cameras on imperfect mounts, before a dimly lit still life.
format_version: 1
name: Simulated 4x4 array
kind: array
driver: simulated

cameras: [
  cam00, cam01, cam02, cam03,
  cam04, cam05, cam06, cam07,
  cam08, cam09, cam10, cam11,
  cam12, cam13, cam14, cam15,
]
layout: {rows: 4, columns: 4, spacing_mm: 20}

settings:
  exposure_us: 1000
  gain_db: 30
  pixel_format: RGB12
  region: {width: 320, height: 240}
  f_number: 16

trigger:
  mode: wired

simulation:
  electrons_per_ms: 20       # from a white surface
  board: chessboard:9x6:25mm
  distortion: [-0.08, 0, 0, 0, 0]
  mounts: {rotation_deg: 0.5, shift_mm: 0.5}
  sensor: {hot_pixel_share: 0.0002}
