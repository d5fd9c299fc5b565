source: default   # the model inside the package; model=PATH reads a file
