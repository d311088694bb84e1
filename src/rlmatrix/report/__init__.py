"""Renders cells. Analysis is in `findings`; the rest only lays it out."""
