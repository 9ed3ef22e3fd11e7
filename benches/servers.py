"""Webhook servers on loopback, and the loads that h2load sends them over HTTP/1.1 and TLS."""

import json
import ssl
import statistics
import subprocess
import sys
import urllib.request
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from measure import ROUNDS, Process, free_address, metrics_page, percentiles, total

HEADINGS = ["CPU a review, µs", "p50, µs", "p99, µs"]


@dataclass
class Server(Process):
    url: str
    ca: Path

    def answer(self, review: Path, path: str = "") -> dict[str, Any]:
        request = urllib.request.Request(self.url + path, review.read_bytes(), {"Content-Type": "application/json"})
        tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=self.ca))
        with urllib.request.build_opener(urllib.request.ProxyHandler({}), tls).open(request, timeout=10) as reply:
            return dict(json.load(reply)["response"])


@dataclass
class Lintel(Server):
    probes: str
    policies: Path

    def metric(self, name: str, label: str = "") -> float:
        return total(metrics_page(self.probes), name, label)

    def require_complete_work(self) -> None:
        """A rule that ends in an error, or an audit that is dropped, would make a review look cheap."""
        if not self.metric("kyverno_policy_results_total"):
            sys.exit(f"{self.url} ran no rule")
        if errors := self.metric("kyverno_policy_results_total", 'rule_result="error"'):
            sys.exit(f"{self.url} had {errors:.0f} errors in rules")
        if drops := self.metric("kyverno_controller_drop_total", 'controller_name="audit"'):
            sys.exit(f"{self.url} dropped {drops:.0f} audits")


@dataclass
class Load:
    server: Server
    review: Path
    is_allowed: bool = True
    path: str = "/validate"
    requests: int = 10_000
    connections: int = 8
    flags: list[str] = field(default_factory=list)

    def send(self, work: Path) -> list[tuple[str, int]]:
        """The status and the microseconds of each request."""
        log = work / "latencies"
        log.unlink(missing_ok=True)
        flags = ["--h1", f"-n{self.requests}", f"-c{self.connections}", f"-d{self.review}", f"--log-file={log}"]
        command = ["h2load", *flags, "-HContent-Type: application/json", *self.flags, self.server.url + self.path]
        subprocess.run(command, check=True, capture_output=True, timeout=300)
        return [(row[1], int(row[2])) for row in map(str.split, log.read_text().splitlines())]

    def measure(self, work: Path) -> list[float]:
        answer = self.server.answer(self.review, self.path)
        if answer["allowed"] != self.is_allowed:
            sys.exit(f"{self.server.url} gave the wrong verdict on {self.review.name}")
        if self.path == "/mutate" and "patch" not in answer:
            sys.exit(f"{self.server.url} gave no patch for {self.review.name}")
        before = self.server.cpu_seconds_when_idle()
        replies = self.send(work)
        cpu = self.server.cpu_seconds_when_idle() - before
        if len(replies) != self.requests or any(status != "200" for status, _ in replies):
            sys.exit(f"{self.server.url} did not answer every request")
        return [cpu / self.requests * 1e6, *percentiles(took for _, took in replies)]


def measure_all(loads: dict[str, Load], work: Path) -> dict[str, list[float]]:
    # The first round warms up. They take turns, so that a busy moment hits all.
    rounds = [{name: load.measure(work) for name, load in loads.items()} for _ in range(1 + ROUNDS)][1:]
    return {name: [*map(statistics.median, zip(*(each[name] for each in rounds), strict=True))] for name in loads}


@contextmanager
def serving(command: list[str], address: str, work: Path) -> Iterator[Server]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            probe = ["curl", "--noproxy", "*", "-sk", "--retry", "20", "--retry-all-errors", "--retry-delay", "1"]
            subprocess.run([*probe, f"https://{address}/healthz"], check=True, capture_output=True)
            yield Server(process.pid, f"https://{address}", work / "ca.crt")
        finally:
            process.terminate()


@contextmanager
def lintel_with(lintel: Path, policies: str, work: Path, *more_flags: str) -> Iterator[Lintel]:
    """The first one in `work` leaves a certificate there, which the other servers use too."""
    address, probes = free_address(), free_address()
    file = work / f"{address}.yaml"
    file.write_text(policies)
    flags = [f"--policies={file}", f"--cert-dir={work}", f"--listen={address}", f"--metrics-listen={probes}"]
    with serving([str(lintel), "serve", *flags, *more_flags], address, work) as server:
        yield Lintel(server.pid, server.url, server.ca, probes, file)


def opa_with(rego: Path, work: Path) -> AbstractContextManager[Server]:
    address = free_address()
    flags = [f"--addr={address}", f"--tls-cert-file={work}/tls.crt", f"--tls-private-key-file={work}/tls.key"]
    quiet = ["--skip-version-check", "--log-level=error"]
    return serving(["opa", "run", "--server", *flags, *quiet, str(rego)], address, work)


def bare_handler(bare: Path, work: Path) -> AbstractContextManager[Server]:
    address = free_address()
    return serving([str(bare), address, f"{work}/tls.crt", f"{work}/tls.key"], address, work)
