"""The jobs on files that the command line and the script functions share.

Each takes its arguments by name and a reporter, and returns what `--json` prints.
"""
