"""The attention explorer, and its drawings, which the lessons use too."""
