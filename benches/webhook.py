"""Reviews over HTTP/1.1 and TLS: beside OPA, as they grow, and past what lintel can serve."""

import copy
import json
import re
import ssl
import statistics
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from measure import ROUNDS, Process, free_address, percentiles, report, target

HEADINGS = ["CPU a review, µs", "p50, µs", "p99, µs"]
HEAVY_REQUESTS = 30_000
CEL_SET = "corpus/kyverno/library/pod-security-vpol"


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
        if self.server.answer(self.review, self.path)["allowed"] != self.is_allowed:
            sys.exit(f"{self.server.url} gave the wrong verdict on {self.review.name}")
        before = self.server.cpu_seconds()
        replies = self.send(work)
        cpu = self.server.cpu_seconds() - before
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
def lintel_with(
    lintel: Path, policies: str, work: Path, probes: str = "127.0.0.1:0", flag: str = ""
) -> Iterator[Server]:
    address = free_address()
    file = work / f"{address}.yaml"
    file.write_text(policies)
    flags = [f"--policies={file}", f"--cert-dir={work}", f"--listen={address}", f"--metrics-listen={probes}"]
    with serving([str(lintel), "serve", *flags, *flag.split()], address, work) as server:
        yield server


def policy(name: str, kind: str, body: dict[str, Any]) -> str:
    rule = {"name": "r", "match": {"any": [{"resources": {"kinds": [kind]}}]}, **body}
    spec = {"validationFailureAction": "Enforce", "rules": [rule]}
    document = {"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": name}, "spec": spec}
    return f"\n---\n{json.dumps(document)}\n"


def for_other_kinds(count: int) -> str:
    body = {"validate": {"pattern": {"metadata": {"labels": {"team": "?*"}}}}}
    return "".join(policy(f"other-{number}", f"Kind{number}", body) for number in range(count))


def in_cel(inputs: Path) -> str:
    files = [file for file in sorted((inputs / CEL_SET).glob("*/*/*.yaml")) if file.stem == file.parent.name]
    return re.sub(r"(validationActions:\s+(- |\[))Audit", r"\1Deny", "\n---\n".join(map(Path.read_text, files)))


def webhook(lintel: Path, inputs: Path, work: Path) -> bool:
    pss, address = (inputs / "bench/pss.yaml").read_text(), free_address()
    good, bad = (inputs / f"corpus/admission/pod-{name}.json" for name in ("compliant", "violating"))
    opa = ["opa", "run", "--server", f"--addr={address}", "--skip-version-check", "--log-level=error"]
    opa += [f"--tls-cert-file={work}/tls.crt", f"--tls-private-key-file={work}/tls.key", f"{inputs}/bench/pss.rego"]
    labelling = policy("label", "Pod", {"mutate": {"patchStrategicMerge": {"metadata": {"labels": {"seen": "yes"}}}}})
    with ExitStack() as stack:
        sets = [pss + labelling, for_other_kinds(1), in_cel(inputs)]
        ours, idle, cel = (stack.enter_context(lintel_with(lintel, each, work)) for each in sets)
        theirs = stack.enter_context(serving(opa, address, work))
        is_right = "patch" in ours.answer(good, "/mutate") and not cel.answer(bad, "/validate")["allowed"]
        if not is_right or theirs.answer(bad)["allowed"]:
            sys.exit("a server does not do its job")
        loads = {
            "lintel": Load(ours, good, requests=20_000),
            "OPA": Load(theirs, good, path="/", requests=5_000),
            "lintel, 64 connections": Load(ours, good, connections=64),
            "OPA, 64 connections": Load(theirs, good, path="/", connections=64, requests=5_000),
            "No matching policy": Load(idle, good, requests=20_000),
            "The same checks in CEL": Load(cel, good, requests=20_000),
            "A denial": Load(ours, bad, is_allowed=False, requests=5_000),
            "A mutation": Load(ours, good, path="/mutate"),
            "A new connection each time": Load(ours, good, requests=1_000, flags=["-HConnection: close"]),
        }
        rows, peaks = measure_all(loads, work), {"lintel": [ours.megabytes()], "OPA": [theirs.megabytes()]}
    report(rows, HEADINGS)
    report(peaks, ["Peak memory, MB"])
    cpu, p99 = ({name: row[column] for name, row in rows.items()} for column in (0, 2))
    return all(
        [
            target("Times less CPU than OPA", cpu["OPA"] / cpu["lintel"], 7),
            target("Times lower p99 at 8 connections", p99["OPA"] / p99["lintel"], 1),
            target("Times lower p99 at 64", p99["OPA, 64 connections"] / p99["lintel, 64 connections"], 1),
            target("Times the CPU of no matching policy", cpu["lintel"] / cpu["No matching policy"], 2, at_most=True),
            target("CEL over patterns", cpu["The same checks in CEL"] / cpu["lintel"], 1, at_most=True),
            target("Peak memory in MB", peaks["lintel"][0], 30, at_most=True),
        ]
    )


def growth(lintel: Path, inputs: Path, work: Path) -> bool:
    pss, good = (inputs / "bench/pss.yaml").read_text(), inputs / "corpus/admission/pod-compliant.json"
    crowded, padded = (json.loads(good.read_text()) for _ in range(2))
    spec = crowded["request"]["object"]["spec"]
    for key in {"containers", "initContainers"} & spec.keys():
        spec[key] = [copy.deepcopy(it) | {"name": f"{it['name']}-{n}"} for n in range(10) for it in spec[key]]
    lines = 9 * good.stat().st_size // 80
    padded["request"]["object"]["metadata"]["annotations"] = {f"example.com/{n:06}": "x" * 55 for n in range(lines)}
    for name, review in [("crowded", crowded), ("padded", padded)]:
        (work / f"{name}.json").write_text(json.dumps(review, separators=(",", ":")))
    tenfold = "\n---\n".join(re.sub(r"(?m)^(  name: .*)", rf"\1-{number}", pss) for number in range(10))
    with ExitStack() as stack:
        sets = [pss, pss + for_other_kinds(1000), tenfold]
        plain, busy, strict = (stack.enter_context(lintel_with(lintel, each, work)) for each in sets)
        loads = {
            "As above": Load(plain, good, requests=30_000),
            "1,000 more policies for other kinds": Load(busy, good, requests=30_000),
            "10 times the policies": Load(strict, good, requests=3_000),
            "10 times the containers": Load(plain, work / "crowded.json", requests=3_000),
            "10 times the bytes": Load(plain, work / "padded.json", requests=3_000),
        }
        rows = measure_all(loads, work)
    report(rows, HEADINGS)
    base, *others = rows.items()
    return all([target(name, row[0] / base[1][0], 10 if "times" in name else 1.05, True) for name, row in others])


def overload(lintel: Path, inputs: Path, work: Path) -> bool:
    pss, probes = (inputs / "bench/pss.yaml").read_text(), free_address()
    good, bad = (inputs / f"corpus/admission/pod-{name}.json" for name in ("compliant", "violating"))
    # A rule of some milliseconds, so that the client can ask for far more than lintel can serve.
    walk = {"key": "{{ length(request.object.spec.numbers[?@ > `0`]) }}", "operator": "Equals", "value": -1}
    heavy = json.loads(good.read_text())
    heavy["request"]["object"]["spec"]["numbers"] = [1] * 60_000
    heavy["request"]["kind"]["kind"] = heavy["request"]["object"]["kind"] = "Heavy"
    (work / "heavy.json").write_text(json.dumps(heavy))
    policies = pss + "".join(
        policy(f"slow-{n}", "Heavy", {"validate": {"deny": {"conditions": [walk]}}}) for n in range(5)
    )
    with lintel_with(lintel, policies, work, probes) as server:
        waits: dict[str, list[float]] = {"probe": [], "review": []}
        is_over, answers = threading.Event(), list[bool]()

        def is_answered() -> bool:
            try:
                return [server.answer(it, "/validate")["allowed"] for it in (good, bad)] == [True, False]
            except urllib.error.HTTPError:
                return False

        def ask() -> None:
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            while not is_over.wait(0.05):
                began = time.perf_counter()
                direct.open(f"http://{probes}/readyz", timeout=10).close()
                probed = time.perf_counter()
                answers.append(is_answered())
                waits["probe"].append((probed - began) * 1e3)
                waits["review"].append((time.perf_counter() - probed) / 2 * 1e3)

        Load(server, work / "heavy.json", requests=8).send(work)
        with ThreadPoolExecutor(1) as pool:
            asking = pool.submit(ask)
            try:
                # Only a review that could not be answered in time is refused, so the timeout is short.
                flood = Load(server, work / "heavy.json", True, "/validate?timeout=1s", HEAVY_REQUESTS, 256)
                replies = flood.send(work)
            finally:
                is_over.set()
            asking.result()
        peak = server.megabytes()
    served, refused = ([took / 1e3 for status, took in replies if status == it] for it in ("200", "429"))
    rows = {
        "Heavy, served": served,
        "Heavy, refused": refused,
        "Small reviews": waits["review"],
        "Probes": waits["probe"],
    }
    report(
        {name: [len(it), *percentiles(it), max(it)] for name, it in rows.items() if it},
        ["Count", "p50, ms", "p99, ms", "Most, ms"],
    )
    return all(
        [
            target("Requests with neither an answer nor a refusal", HEAVY_REQUESTS - len(served + refused), 0, True),
            target("Small reviews refused or evaluated wrongly", answers.count(False), 0, True),
            target("Longest wait for a refusal, in seconds", max(refused, default=0) / 1e3, 2, True),
            target(
                "Longest wait for a probe or a small review, in seconds", max(sum(waits.values(), [])) / 1e3, 1, True
            ),
            target("Peak memory in MB", peak, 256, True),
        ]
    )


def soak(lintel: Path, inputs: Path, work: Path) -> bool:
    """A minute of load, while the policies change every second."""
    pss, wrong, sizes = (inputs / "bench/pss.yaml").read_text(), 0, list[float]()
    good, bad = (inputs / f"corpus/admission/pod-{name}.json" for name in ("compliant", "violating"))
    with lintel_with(lintel, pss, work) as server:
        file, began = work / f"{server.url.removeprefix('https://')}.yaml", time.monotonic()
        while time.monotonic() < began + 60:
            (work / "next").write_text(
                pss + policy(f"p-{len(sizes)}", "Pod", {"validate": {"pattern": {"kind": "Pod"}}})
            )
            (work / "next").rename(file)
            wrong += sum(status != "200" for status, _ in Load(server, good).send(work))
            wrong += [server.answer(it, "/validate")["allowed"] for it in (good, bad)] != [True, False]
            sizes.append(server.megabytes("VmRSS"))
    third = len(sizes) // 3
    grown = statistics.median(sizes[-third:]) - statistics.median(sizes[third : 2 * third])
    return all([target("Wrong answers", wrong, 0, True), target("Growth in the last third, in MB", grown, 1, True)])
