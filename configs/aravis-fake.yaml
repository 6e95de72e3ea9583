# The fake GigE Vision camera that comes with Aravis. See docs/arrays.md. Start it with:
#   arv-fake-gv-camera-0.8 -i 127.0.0.1 -s GV01
# For real cameras, put in their serials and add gain_db.
format_version: 1
kind: array
driver: aravis
cameras: [{serial: GV01}]

settings:
  exposure_us: 10000
  pixel_format: Mono8

trigger: {mode: software}
