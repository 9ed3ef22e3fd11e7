"""What all parts of the benchmark share: processes, tables and targets."""

import os
import socket
import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ROUNDS = 3


@dataclass
class Process:
    pid: int

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def megabytes(self, field: str = "VmHWM") -> float:
        """The peak, unless another field is named."""
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


def percentiles(samples: Iterable[float]) -> list[float]:
    """The median and the 99th."""
    cuts = statistics.quantiles(samples, n=100, method="inclusive")
    return [cuts[49], cuts[98]]


def report(rows: dict[str, list[float]], headings: list[str]) -> None:
    print(f"\n| | {' | '.join(headings)} |\n|---|{'---:|' * len(headings)}")
    for name, figures in rows.items():
        print(f"| {name} | {' | '.join(f'{figure:,.{int(figure < 10 and figure % 1 > 0)}f}' for figure in figures)} |")
    print()


def target(what: str, found: float, wanted: float, at_most: bool = False) -> bool:
    is_met = found <= wanted if at_most else found >= wanted
    bound = "most" if at_most else "least"
    print(f"{what}: {found:.2f} (target: at {bound} {wanted:g}, {'met' if is_met else 'MISSED'})", flush=True)
    return is_met
