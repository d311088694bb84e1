"""Trials in the containers of a Docker engine, here or over ssh."""
