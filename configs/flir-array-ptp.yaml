# Four Blackfly S GigE cameras on one switch, with no trigger cable: they share a PTP clock.
# See docs/arrays.md. Put in your own serials, then: stenope rig check THIS_FILE
format_version: 1
kind: array
driver: spinnaker

layout: {rows: 2, columns: 2, spacing_mm: 35}
cameras:
  - {serial: "21010001", link: switch}
  - {serial: "21010002", link: switch}
  - {serial: "21010003", link: switch}
  - {serial: "21010004", link: switch}
links_mb_s: {switch: 110}   # its one gigabit cable to the PC

settings:
  exposure_us: 2000
  gain_db: 24
  pixel_format: Mono12p
  f_number: 16
  features:
    GevSCPSPacketSize: 9000 # only with jumbo frames on the switch and the network card

trigger: {mode: action, rate_hz: 5}
