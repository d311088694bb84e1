"""Builds a stack's image from layers, without a Dockerfile."""
