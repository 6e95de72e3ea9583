# One simulated camera at its highest gain, on a rail: 25 stops 5 mm apart, the scene at 1.5 m.
#   stenope capture configs/sim-rail.yaml -o session
format_version: 1
name: Simulated rail
kind: rail
driver: simulated

cameras: [cam]

settings:
  exposure_us: 2000
  gain_db: 36
  pixel_format: Mono12
  region: {width: 320, height: 240}
  f_number: 16

rail:
  driver: simulated
  stops: {first_mm: 0, step_mm: 5, count: 25}
  speed_mm_s: 250
  settle_s: 0

# docs/simulation.md lists every key, with sensor flaws and lost frames.
simulation:
  seed: 0
  distance_m: 1.5
  electrons_per_ms: 20       # from a white surface: 40 electrons in this exposure
  board: chessboard:9x6:25mm
