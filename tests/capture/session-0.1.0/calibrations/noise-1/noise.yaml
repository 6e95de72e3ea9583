# variance = tau2 + kappa * (value - black_level), in the frames' own counts
format_version: 1
profiles:
- camera: left
  serial: left
  gain_db: 0.0
  pixel_format: Mono12
  region: [0, 0, 48, 36]
  floor_level: 0.0
  white_level: 4095.0
  channels:
  - channel: mono
    tau2: 0.3448915628310149
    kappa: 0.2469235603060276
    black_level: 128.0111400462963
    tau2_interval: [0.31435535348687804, 0.3754277721751518]
    kappa_interval: [0.22942897295637596, 0.2644181476556793]
    linear_range: [128.0111400462963, 133.1265443401572]
    bend: -0.025399201459367804
  maps:
  - {kind: dark, file: noise.maps/dark-6f1957c1aa66bef7.tiff, xxh3: 6f1957c1aa66bef7, exposure_us: 2000.0}
  - {kind: defects, file: noise.maps/defects-ddcbc20baa08ea52.tiff, xxh3: ddcbc20baa08ea52}
- camera: right
  serial: right
  gain_db: 0.0
  pixel_format: Mono12
  region: [0, 0, 48, 36]
  floor_level: 0.0
  white_level: 4095.0
  channels:
  - channel: mono
    tau2: 0.3324600392795476
    kappa: 0.26324706874702236
    black_level: 127.99609375
    tau2_interval: [0.29906620628101943, 0.36585387227807575]
    kappa_interval: [0.2447968063144492, 0.2816973311795955]
    linear_range: [127.99609375, 133.14406676211598]
    bend: 0.01090016756179546
  maps:
  - {kind: dark, file: noise.maps/dark-c088a1606b31d0e3.tiff, xxh3: c088a1606b31d0e3, exposure_us: 2000.0}
  - {kind: defects, file: noise.maps/defects-ddcbc20baa08ea52.tiff, xxh3: ddcbc20baa08ea52}
