"""`heapsnap symbolize`"""

import os

import click

from heapsnap.cli import options
from heapsnap.errors import HeapsnapError
from heapsnap.formats.files import check_destination


@click.command("symbolize")
@click.argument("file", type=options.ANY_PATH)
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=options.ANY_PATH)
@click.option("-o", "--output", type=options.ANY_PATH, metavar="FILE", help="The profile to write.  [default: FILE]")
@click.option("--debuginfod", is_flag=True, help="Also ask the servers in DEBUGINFOD_URLS.")
def command(file: str, paths: tuple[str, ...], output: str | None, debuginfod: bool) -> None:
    """Name stripped code, from binaries or debug files.

    Each PATH is such a file, or a folder to search. Files are matched by build id.

    \b
    Example:
      heapsnap symbolize out.hs build/app.debug
    """
    from tempfile import TemporaryDirectory

    from heapsnap.collect.late_names import add_names
    from heapsnap.formats import hs
    from heapsnap.symbols.debuginfod import Servers
    from heapsnap.symbols.given_files import GivenFiles

    profile, output = options.load_profile(file), output or file
    if not profile.build_ids:
        raise HeapsnapError(f"{file!r} has no build ids; link with -Wl,--build-id, and record with `heapsnap run`.")
    check_destination(output)
    given = GivenFiles(paths, profile.build_ids)
    with TemporaryDirectory(prefix="heapsnap-debuginfod.") as folder:
        servers = Servers(folder) if debuginfod else None
        named = add_names(profile, given.with_build_id, servers.debug_files if servers else lambda build_id: ())
    options.warn(*given.mismatches, *(servers.failures if servers else ()))
    lineless = {frame.module for _, frame in named.profile.stacks.native_frames()}.intersection(profile.build_ids)
    lineless -= {frame.module for _, frame in named.profile.stacks.native_frames() if frame.file}
    wanted = ", ".join(f"{os.path.basename(path)} ({profile.build_ids[path]})" for path in sorted(lineless))
    if lineless and not named.modules:
        raise HeapsnapError(f"No file adds names; give the unstripped binary or debug file of any of: {wanted}.")
    hs.save(named.profile, output)
    gained = ", ".join(map(os.path.basename, named.modules))
    options.warn(f"Named the code of {gained} in {output}." if gained else "All the code has its names already.")
    options.warn(*[f"Still without lines: {wanted}."] * bool(lineless))
