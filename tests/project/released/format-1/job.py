import sys

if sys.argv[1:]:
    raise KeyError("as asked")
