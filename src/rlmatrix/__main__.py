import gc


def main() -> None:
    # What the imports make lives to the end, and searching it for garbage is a quarter of a start.
    gc.disable()
    from rlmatrix import cli

    gc.freeze()
    gc.enable()
    cli.main()


if __name__ == "__main__":
    main()
