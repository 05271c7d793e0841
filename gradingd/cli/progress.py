"""Progress on standard error, for commands that read many fruit."""

from collections.abc import Iterable, Iterator


def counted[T](label: str, fruit: Iterable[T]) -> Iterator[T]:
    """Pass the fruit through, and show how many have gone by. Their number is not known ahead."""
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    columns = ("{task.description}: {task.completed} fruit", TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as progress:
        task = progress.add_task(label, total=None)
        for one in fruit:
            progress.advance(task)
            yield one
