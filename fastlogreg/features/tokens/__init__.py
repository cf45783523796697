"""Splitting cells into members: lists, words and vectors."""
