"""The command line: a thin face over the jobs that imports neither pandas nor scikit-learn."""
