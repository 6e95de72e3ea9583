"""Sharp pictures in little light, from many cameras."""
