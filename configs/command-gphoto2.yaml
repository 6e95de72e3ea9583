# A DSLR through gphoto2, on a rail moved by hand. Set the camera to manual exposure and raw only.
# See docs/command-cameras.md. 'gphoto2 --auto-detect' lists the ports.
format_version: 1
kind: rail
driver: command
cameras: [{serial: "usb:001,004", name: dslr}]

command: [gphoto2, --port, "{serial}", --capture-image-and-download, --filename, "{output}"]
file_type: cr2              # nef, arw and so on for other makers

rail:
  driver: manual
  stops: {first_mm: 10, step_mm: 5, count: 9}
  settle_s: 1
