from rlmatrix.cli import main

main()
