"""Each command's help, and shell completion."""

import os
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
    ("word", "advice"),
    [
        ("prnt", "try `heapsnap print`"),
        ("/bin/true", "`heapsnap run /bin/true` records"),
        ("out.hs", "`heapsnap print out.hs` shows"),
        ("xyzzy", "`heapsnap --help` lists"),
    ],
)
def test_an_unknown_command_gets_the_next_step(word, advice):
    (line,) = heapsnap(word, status=2).stderr.splitlines()
    assert advice in line


# Each loads the completion as the docs say, and prints what it offers for the words in $TYPED.
COMPLETERS = {
    "bash": """eval "$(_HEAPSNAP_COMPLETE=bash_source heapsnap)"
        COMP_WORDS=(heapsnap $TYPED); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _heapsnap_completion heapsnap; echo "${COMPREPLY[@]}" """,
    "zsh": """compdef() { :; }; compadd() { print -l -- ${(P)@[-1]}; }; _describe() { print -l -- ${(P)@[-2]}; }
        eval "$(_HEAPSNAP_COMPLETE=zsh_source heapsnap)"
        words=(heapsnap ${=TYPED}); CURRENT=$#words; _heapsnap_completion""",
    "fish": '_HEAPSNAP_COMPLETE=fish_source heapsnap | source; complete --do-complete "heapsnap $TYPED"',
}


@pytest.mark.parametrize("shell", COMPLETERS)
@pytest.mark.parametrize(
    ("typed", "offered"),
    [("pr", "print"), ("top --gr", "--group-by"), ("top --by gr", "growth"), ("run --dep", "--depth")],
)
def test_shells_complete_commands_options_and_choices(shell, typed, offered, tmp_path):
    path = f"{os.path.dirname(HEAPSNAP)}:{os.environ['PATH']}"
    variables = {"TYPED": typed, "PATH": path, "XDG_CONFIG_HOME": tmp_path, "XDG_DATA_HOME": tmp_path}
    lines = run(require(shell), "-c", COMPLETERS[shell], env=variables).stdout.splitlines()
    assert [re.split("[:\t]", line)[0] for line in lines] == [offered]
