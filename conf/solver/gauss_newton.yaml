# Takes every step, with a constant damping that only guards against a singular system.
method: gauss_newton
damping: 1.0e-5
tolerance: 2.0e-3
