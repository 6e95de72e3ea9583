# A SICK Visionary-T Mini. It has no exposure, gain or trigger to set.
# See docs/tof-cameras.md. Put in your own serial, then: stenope rig check THIS_FILE
format_version: 1
kind: tof
driver: genicam
# No installer registers its producer. Name the one for your system from the cti folder of SICK's samples:
# producers: [/path/to/SICKGigEVisionTL.cti]
profile: visionary-t
cameras: [{serial: "24010001", name: tof}]

trigger: {mode: free}
frames: 20
