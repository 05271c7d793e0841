"""The gradingd command."""

from gradingd.cli.app import run_commands
from gradingd.cli.attach import attach
from gradingd.cli.calibrate import calibrate
from gradingd.cli.check import check
from gradingd.cli.evaluate import evaluate
from gradingd.cli.explain import explain
from gradingd.cli.feed import feed
from gradingd.cli.grade import grade
from gradingd.cli.lot import lot
from gradingd.cli.report import report
from gradingd.cli.review import review
from gradingd.cli.run import run
from gradingd.cli.status import status
from gradingd.cli.train import train


def main() -> None:
    """Run the command that the user named."""
    run_commands(
        "Grade oranges in real time.",
        run,
        feed,
        attach,
        lot,
        status,
        report,
        grade,
        calibrate,
        check,
        train,
        evaluate,
        review,
        explain,
    )
