# One FLIR camera on a rail driven by GRBL 1.1: 25 stops, 5 mm apart.
# See docs/rails.md. Put in your own serial and port, then: stenope rig check THIS_FILE
format_version: 1
kind: rail
driver: spinnaker
cameras: [{serial: "20010001", name: camera}]

settings:
  exposure_us: 2000
  gain_db: 24
  pixel_format: BayerRG16
  f_number: 16

rail:
  driver: grbl
  port: /dev/ttyACM0        # COM3 on Windows
  axis: X
  stops: {first_mm: -130, step_mm: 5, count: 25}   # homed coordinates are negative
  limits_mm: [-140, -5]
  speed_mm_s: 10
  backlash_mm: 1
  settle_s: 1
