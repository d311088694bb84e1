import os

import pytest


def test_passes():
    pass


def test_fails():
    raise ValueError("as it should")


def test_crashes():
    os.abort()


def test_is_skipped():
    pytest.skip("as it should")
