# A Raspberry Pi camera. With --raw, rpicam-still writes a DNG beside its JPEG.
# See docs/command-cameras.md.
format_version: 1
kind: array
driver: command
cameras: [{serial: "0", name: pi}]

command: [rpicam-still, --camera, "{serial}", --nopreview, --immediate, --raw,
          --shutter, "{exposure_us}", --gain, "{gain}", --output, "{output_stem}.jpg"]
file_type: dng

settings:
  exposure_us: 2000
  gain_db: 18
