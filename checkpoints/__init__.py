"""Bundled assets: the pretrained model."""
