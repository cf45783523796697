"""LIBSVM, libffm and Vowpal Wabbit: text in which a line names the features that it has."""
