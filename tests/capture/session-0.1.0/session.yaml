format_version: 1
created: '2027-01-02T07:11:11+00:00'
stenope: 0.1.0
calibrations: {noise: calibrations/noise-1/noise.yaml, cameras: calibrations/cameras-1/cameras.yaml}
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
