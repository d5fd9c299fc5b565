"""The command line: arguments and settings in, library calls out.

Each command is a module with `register`. It imports the library only when it runs, so that `--help` needs no torch.
"""
