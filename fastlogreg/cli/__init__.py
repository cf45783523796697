"""The command line: a thin layer over the jobs that imports neither pandas nor scikit-learn."""
