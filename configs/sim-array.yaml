# Twenty-five simulated colour cameras before a dimly lit still life. It runs anywhere:
#   stenope capture configs/sim-array.yaml -o session
format_version: 1
name: Simulated 5x5 array
kind: array
driver: simulated

cameras: [
  cam00, cam01, cam02, cam03, cam04,
  cam05, cam06, cam07, cam08, cam09,
  cam10, cam11, cam12, cam13, cam14,
  cam15, cam16, cam17, cam18, cam19,
  cam20, cam21, cam22, cam23, cam24,
]
layout: {rows: 5, columns: 5, spacing_mm: 20}

settings:
  exposure_us: 2000
  gain_db: 30
  pixel_format: RGB12        # or Mono8, Mono12, Mono16, BayerRG12 and their kin
  region: {width: 320, height: 240}
  f_number: 16

trigger:
  mode: wired

# docs/simulation.md lists every key, with sensor flaws and lost frames.
simulation:
  seed: 0
  electrons_per_ms: 20       # from a white surface: 40 electrons in this exposure
  board: chessboard:9x6:25mm
