"""This module prints the rows of scripts/bench-cluster."""


def print_heading(title: str, *columns: str) -> None:
    print()
    print_row(title, *columns, indent="")


def print_row(name: str, *cells: str, indent: str = "  ") -> None:
    print((f"{indent + name:44}" + "".join(f"{cell:>14}" for cell in cells)).rstrip(), flush=True)


def against(target: str, *, is_met: bool) -> str:
    return target if is_met else f"{target} MISSED"
