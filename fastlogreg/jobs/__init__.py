"""The whole jobs, from a source to a result. The estimators and the command line only call these."""
