# A simulated time-of-flight camera before a still life. A take is 20 frames.
#   stenope capture configs/sim-tof.yaml -o session
format_version: 1
name: Simulated ToF camera
kind: tof
driver: simulated

cameras: [tof]

settings:
  exposure_us: 1000
  region: {width: 320, height: 240}

# docs/simulation.md lists every key.
simulation:
  seed: 0
  distance_m: 1.5
  tof:
    wrap_m: 5.0              # 30 MHz; with 2.0, the far corners wrap
