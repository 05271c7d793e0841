"""Measurements as the docs show them."""


def print_table(header, rows):
    """Print a Markdown table, each row as soon as it is known."""
    print()
    for part in ([header, ["---"] * len(header)], rows):
        for cells in part:
            print("|", " | ".join(map(str, cells)), "|", flush=True)
