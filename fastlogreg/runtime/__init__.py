"""What any job needs of the machine: threads, memory, URLs, atomic outputs and messages."""
