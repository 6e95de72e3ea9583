# A Basler blaze, through ProducerBaslerBlazePylon.cti.
# See docs/tof-cameras.md. Put in your own serial, then: stenope rig check THIS_FILE
format_version: 1
kind: tof
driver: genicam
# On Linux, pylon does not register its producer, so name it:
# producers: [/opt/pylon/lib/gentlproducer/gtl/ProducerBaslerBlazePylon.cti]
profile: blaze
cameras: [{serial: "23010001", name: tof}]

settings:
  exposure_us: 750
  pixel_format: Coord3D_C16
  features:
    OperatingMode: LongRange

trigger: {mode: software}
frames: 20
