# A Lucid Helios, through the producer of the Arena SDK.
# See docs/tof-cameras.md. Put in your own serial, then: stenope rig check THIS_FILE
format_version: 1
kind: tof
driver: genicam
profile: helios
cameras: [{serial: "220600001", name: tof}]

settings:
  exposure_us: 1000         # 62.5, 250 or 1000
  pixel_format: Coord3D_ABCY16
  features:
    Scan3dOperatingMode: Distance5000mmMultiFreq
    ConversionGain: Low

trigger: {mode: software}
frames: 20
