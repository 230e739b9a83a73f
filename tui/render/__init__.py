"""Maps, curves and bars as Rich text, for the workbench and the plain command line alike."""
