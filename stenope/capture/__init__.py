"""Devices, drivers, triggering, recording and replay."""
