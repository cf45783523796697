"""What any job needs of the machine: threads, memory, stores, safe outputs and a voice."""
