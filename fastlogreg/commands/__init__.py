"""The jobs on files that both the command line and `fastlogreg.train` and its kin run.

Each takes its arguments by name and a reporter, and returns what `--json` prints.
"""
