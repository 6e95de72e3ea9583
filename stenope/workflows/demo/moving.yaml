# The first two cameras of array.yaml, carried slowly past a ball and a card that move.
format_version: 1
name: Simulated stereo pair
kind: array
driver: simulated

cameras: [cam00, cam01]
layout: {rows: 1, columns: 2, spacing_mm: 20}

settings:
  exposure_us: 1000
  gain_db: 30
  pixel_format: RGB12
  region: {width: 320, height: 240}
  f_number: 16

trigger:
  mode: wired

simulation:
  electrons_per_ms: 20
  distortion: [-0.08, 0, 0, 0, 0]
  mounts: {rotation_deg: 0.5, shift_mm: 0.5}
  sensor: {hot_pixel_share: 0.0002}
  motion: {objects_mm: 10, rig_mm: [3, 0, 0]}  # from one trigger to the next
