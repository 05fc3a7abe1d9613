"""Where the command starts, also as `python -m heapsnap`."""

import atexit
import gc
import sys


def main() -> None:
    # Modules and profiles are many objects without cycles, which the collector would scan again and again, and at exit.
    gc.disable()
    atexit.register(gc.freeze)
    started = None
    if sys.argv[1:2] == ["run"]:
        from heapsnap.run.early_start import start_early

        started = start_early(sys.argv[2:])
    from heapsnap import cli

    cli.main(prog_name="heapsnap", obj=started)


if __name__ == "__main__":
    main()
