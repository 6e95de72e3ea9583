# One FLIR camera on a slide that is moved by hand. Stenope asks for each stop.
# See docs/rails.md. Put in your own serial, then: stenope rig check THIS_FILE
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
  driver: manual
  stops_mm: [0, 10, 20, 30, 40, 50, 60, 70, 80]
  settle_s: 1               # after Enter, for the slide to stop shaking
