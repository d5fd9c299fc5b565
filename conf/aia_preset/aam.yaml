# @package _global_
# A plain Active Appearance Model: the same code, with no illumination modes.
alignment:
  illumination_modes: 0
appearance:
  illumination_modes: 0
