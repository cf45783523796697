"""The whole jobs, from a source to a result. The two faces only call these."""
