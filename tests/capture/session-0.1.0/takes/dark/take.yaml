format_version: 1
number: 1
purpose: dark
kind: array
started: '2027-01-02T07:11:11+00:00'
repeats: 4
devices:
- name: left
  serial: left
  model: Simulated camera
  pixel_format: Mono12
  bit_depth: 12
  region: [0, 0, 48, 36]
  bayer: null
  black_level: 128.0
  white_level: 4095.0
  exposure_us: 2000.0
  gain_db: 0.0
  frame_id_bits: 12
  grid_position: [0, 0]
  tof: null
  asked:
    exposure_us: 2000.0
    region: {width: 48, height: 36}
  read_back:
    temperature_c: 38.5
    warnings: []
- name: right
  serial: right
  model: Simulated camera
  pixel_format: Mono12
  bit_depth: 12
  region: [0, 0, 48, 36]
  bayer: null
  black_level: 128.0
  white_level: 4095.0
  exposure_us: 2000.0
  gain_db: 0.0
  frame_id_bits: 16
  grid_position: [0, 1]
  tof: null
  asked:
    exposure_us: 2000.0
    region: {width: 48, height: 36}
  read_back:
    temperature_c: 38.5
    warnings: []
stops_m: []
board: null
ending: finished
rig:
  format_version: 1
  kind: array
  driver: simulated
  producers: []
  cameras:
  - serial: left
    settings:
      features: {}
  - serial: right
    settings:
      features: {}
  settings:
    exposure_us: 2000.0
    region: {x: 0, y: 0, width: 48, height: 36}
    features: {}
  layout: {rows: 1, columns: 2}
  trigger: {mode: software, timeout_s: 2.0, input_line: Line3, output_line: Line2, edge: rising}
  links_mb_s: {}
  calibrations: {}
  simulation:
    seed: 0
    distance_m: 1.5
    electrons_per_ms: 20.0
    board: chessboard:9x6:25mm
    distortion: []
    sensor: {counts_per_electron: 0.25, read_noise_e: 2.0, black_level: 128.0, offset_pattern_e: 0.0, response_pattern: 0.0,
      hot_pixel_share: 0.0, vignetting: 0.0, row_noise_e: 0.0, gamma: 1.0, flicker: 0.0, response_spread: 0.0}
    tof: {wrap_m: 5.0, white_amplitude: 12000.0, read_noise: 12.0, least_amplitude: 90.0}
    mounts: {rotation_deg: 0.0, shift_mm: 0.0}
    faults: {ignored: 0.0, dropped: 0.0, incomplete: 0.0, late: 0.0, overtaken: 0.0, late_s: 3.0, repeated: 0.0, covered: false}
