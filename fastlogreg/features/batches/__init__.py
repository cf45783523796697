"""Rows and slots in the forms that learners take."""
