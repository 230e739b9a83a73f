"""The main screen: the runs' status and curves, and the REPL."""
