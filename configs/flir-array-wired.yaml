# Six Blackfly S cameras on two USB 3 controllers. The first one's exposure triggers the rest.
# Wiring: docs/arrays.md. Put in your own serials, then: stenope rig check THIS_FILE
format_version: 1
kind: array
driver: spinnaker

layout: {rows: 2, columns: 3, spacing_mm: 35}
cameras:                    # row by row from the top left, seen from behind the cameras
  - {serial: "20010001", name: top-left, link: usb-a}
  - {serial: "20010002", name: top-middle, link: usb-a}
  - {serial: "20010003", name: top-right, link: usb-a}
  - {serial: "20010004", name: bottom-left, link: usb-b}
  - {serial: "20010005", name: bottom-middle, link: usb-b}
  - {serial: "20010006", name: bottom-right, link: usb-b}
links_mb_s: {usb-a: 360, usb-b: 360}

settings:
  exposure_us: 2000
  gain_db: 24
  pixel_format: BayerRG12p
  f_number: 16              # set on the lenses; only recorded

trigger:
  mode: wired
  primary: top-left
  output_line: Line1        # opto-isolated, so it needs a pull-up resistor ...
  power_line: Line2         # ... to this line's 3.3 V
  input_line: Line3
  rate_hz: 10
