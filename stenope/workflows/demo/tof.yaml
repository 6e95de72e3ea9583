# A simulated time-of-flight camera before the same still life.
format_version: 1
name: Simulated ToF camera
kind: tof
driver: simulated

cameras: [tof]

settings:
  exposure_us: 1000
  region: {width: 320, height: 240}
