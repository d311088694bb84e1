"""Searches releases for the one that introduced or fixed a failure."""
