"""`python -m tui` is `attentui`. torchrun starts it this way."""

from tui.cli import main

main()
