"""The gradingd command."""

from gradingd.cli.app import run_commands


def main() -> None:
    """Run the command that the user named."""
    run_commands(
        "Grade oranges in real time.",
    )
