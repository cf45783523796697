"""Readers of Arrow record batches: from streams, lazy frames, IPC files and ORC files."""
