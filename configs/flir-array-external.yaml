# Three Grasshopper3 or Chameleon3 cameras, all triggered by the lab's own pulse generator.
# Wiring: docs/arrays.md. Put in your own serials, then: stenope rig check THIS_FILE
format_version: 1
kind: array
driver: spinnaker

layout: {rows: 1, columns: 3, spacing_mm: 50}
cameras: ["16010001", "16010002", "16010003"]

settings:
  exposure_us: 2000
  gain_db: 18
  pixel_format: Mono12Packed
  region: {x: 0, y: 0, width: 1280, height: 960}
  f_number: 11

trigger:
  mode: external
  input_line: Line3
  edge: rising
  rate_hz: 10               # the generator's
  timeout_s: 30             # time to switch it on
