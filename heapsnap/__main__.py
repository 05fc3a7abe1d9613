"""Where the command starts, also as `python -m heapsnap`."""

import atexit
import gc


def main() -> None:
    # Modules and profiles are many objects without cycles, which the collector would scan again and again, and at exit.
    gc.disable()
    atexit.register(gc.freeze)
    from heapsnap import cli

    cli.main(prog_name="heapsnap")


if __name__ == "__main__":
    main()
