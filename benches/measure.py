"""What all parts of the benchmark share: processes, metrics, tables and targets."""

import os
import re
import socket
import statistics
import sys
import time
import urllib.request
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ROUNDS = 3
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Process:
    pid: int

    def cpu_seconds(self) -> float:
        # The clock that clock_getcpuclockid(3) gives, which Python lacks. /proc counts only in ticks of 10 ms.
        return time.clock_gettime(~self.pid << 3 | 2)

    def cpu_seconds_when_idle(self) -> float:
        """Includes the work that follows a reply, such as an audit or a garbage collection."""
        for _ in range(200):
            before = self.cpu_seconds()
            time.sleep(0.05)
            if (after := self.cpu_seconds()) - before < 0.001:
                return after
        sys.exit(f"process {self.pid} is still busy after its load")

    def age_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return time.clock_gettime(time.CLOCK_BOOTTIME) - int(fields[19]) / os.sysconf("SC_CLK_TCK")

    def megabytes(self, field: str = "VmHWM") -> float:
        """The peak, unless another field is named."""
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


def metrics_page(address: str) -> str:
    with DIRECT.open(f"http://{address}/metrics", timeout=30) as reply:
        return str(reply.read().decode())


def total(page: str, name: str, label: str = "") -> float:
    """The sum of those series of a metric that contain the text `label`."""
    return sum(float(line.split()[-1]) for line in re.findall(rf"(?m)^{name}\b.*", page) if label in line)


def percentiles(samples: Iterable[float]) -> list[float]:
    """The median and the 99th."""
    cuts = statistics.quantiles(samples, n=100, method="inclusive")
    return [cuts[49], cuts[98]]


def report(rows: dict[str, list[float]], headings: list[str]) -> None:
    print(f"\n| | {' | '.join(headings)} |\n|---|{'---:|' * len(headings)}")
    for name, figures in rows.items():
        print(f"| {name} | {' | '.join(f'{figure:,.{int(figure < 10 and figure % 1 > 0)}f}' for figure in figures)} |")
    print()


def target(what: str, found: float, wanted: float, at_most: bool = False, aim: float | None = None) -> bool:
    is_met = found <= wanted if at_most else found >= wanted
    bound = "most" if at_most else "least"
    outcome = ("met" if is_met else "MISSED") + (f"; the aim is {aim:g}" if aim else "")
    print(f"{what}: {found:.2f} (target: at {bound} {wanted:g}, {outcome})", flush=True)
    return is_met
