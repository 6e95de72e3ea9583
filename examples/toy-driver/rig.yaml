kind: rail
driver: toy
grey_level: 42
cameras: [cam]
rail: {driver: toy, length_mm: 50, stops_mm: [10, 20], settle_s: 0}
