# One FLIR camera on a Zaber stage: 25 stops, 5 mm apart.
# See docs/rails.md. Put in your own serial, port and microstep size, then: stenope rig check THIS_FILE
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
  driver: zaber
  port: /dev/ttyUSB0        # COM3 on Windows; socket://HOST:55550 over Ethernet
  microstep_um: 0.047625    # from the stage's data sheet
  stops: {first_mm: 10, step_mm: 5, count: 25}
  limits_mm: [0, 140]       # as far as the camera's cable reaches
  speed_mm_s: 10
  settle_s: 0.5
