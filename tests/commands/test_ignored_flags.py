import pytest

from fastlogreg.cli.parser import COMMANDS, parse
from fastlogreg.commands.ignored_flags import warn_of_ignored
from fastlogreg.runtime.reporter import Reporter


def ignored(command):
    arguments, reporter = parse(command.split()), Reporter(command=True)
    warn_of_ignored(arguments["command"], arguments, reporter)
    return [warning.split()[0] for warning in reporter.warnings]


@pytest.mark.parametrize(
    ("command", "flags", "cure"),
    [
        ("predict m d", "--negative-rate 0.1", None),
        ("tune d -o m", "--checkpoint c", None),
        ("train d -o m", "--force", "--resume m"),
        ("train d -o m", "--validation-negative-rate 0.1", "--validation v"),
        ("compare a b d", "--temp-dir t", "--group user"),
        ("features m --by-column", "--min-count 0", None),
        ("select m -o s --top 1", "--header", "--refit d"),
        ("select m -o s --min-weight 1", "--ranking effect", "--top 1"),
        ("report m -o r", "--label y", "--validation v"),
    ],
)
def test_a_flag_that_changes_nothing_says_so(command, flags, cure):
    assert ignored(f"{command} --quiet") == []
    assert ignored(f"{command} {flags}") == flags.split()[:1]
    assert not cure or ignored(f"{command} {flags} {cure}") == []


@pytest.mark.parametrize("command", [command.__name__ for command in COMMANDS])
def test_every_command_takes_quiet(command, capsys):
    with pytest.raises(SystemExit):
        parse([command, "--help"])
    assert "--quiet" in capsys.readouterr().out
