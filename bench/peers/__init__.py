"""The programs that fastlogreg is measured against, one to a module."""
