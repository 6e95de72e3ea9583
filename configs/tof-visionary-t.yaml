# A SICK Visionary-T Mini. It has no exposure, gain or trigger to set.
# See docs/tof-cameras.md. Put in your own serial, then: stenope rig check THIS_FILE
format_version: 1
kind: tof
driver: genicam
profile: visionary-t
cameras: [{serial: "24010001", name: tof}]

trigger: {mode: free}
frames: 20
