"""The machine: its hardware, folders and files."""
