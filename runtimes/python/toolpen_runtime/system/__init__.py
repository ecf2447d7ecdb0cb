"""The parts of the operating system that the standard library expects and WASI lacks."""
