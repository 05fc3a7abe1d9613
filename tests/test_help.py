"""Each command's help, and shell completion."""

import re
import shlex

import click
import pytest
from support import HEAPSNAP, heapsnap, require, run

from heapsnap.cli import COMMANDS, main


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_examples_that_parse(name):
    text = heapsnap(name, "--help").stdout
    examples = re.findall(rf"\bheapsnap {name}\b([^|&>#\n]*)", text.partition("Example")[2].partition("Options:")[0])
    assert examples
    command = main.get_command(click.Context(main), name)
    for example in examples:
        command.make_context(name, shlex.split(re.sub(r"\$!|\$\(.*\)", "1234", example)))


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("pr", "print"), ("top --gr", "--group-by"), ("top --by gr", "growth"), ("run --dep", "--depth")],
)
def test_bash_completes_commands_options_and_choices(typed, offered):
    script = f"""
        eval "$(_HEAPSNAP_COMPLETE=bash_source "$0")"
        COMP_WORDS=(heapsnap {typed}) COMP_CWORD={len(typed.split())}
        _heapsnap_completion "$0"
        echo "${{COMPREPLY[@]}}"
    """
    assert run(require("bash"), "-c", script, HEAPSNAP).stdout.split() == [offered]
