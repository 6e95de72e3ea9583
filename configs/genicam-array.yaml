# Two GenICam cameras of any maker, triggered in software.
# See docs/arrays.md. Put in your own serials, then: stenope rig check THIS_FILE
format_version: 1
kind: array
driver: genicam
# producers: [/opt/maker/lib/Maker.cti]   # by default, all in GENICAM_GENTL64_PATH

layout: {rows: 1, columns: 2, spacing_mm: 60}
cameras:
  - {serial: "40010001", name: left}
  - {serial: "40010002", name: right}

settings:
  exposure_us: 2000
  gain_db: 18
  # raw_gain: {db_per_step: 0.1}   # for a camera with GainRaw alone, such as a Basler ace GigE
  pixel_format: Mono12
  f_number: 11

trigger: {mode: software}
