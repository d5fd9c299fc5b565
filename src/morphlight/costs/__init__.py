"""The costs. Each is written once, and serves both as an autodiff loss and as a term of the fit."""
