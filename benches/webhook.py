"""Reviews over HTTP/1.1 and TLS: beside OPA, as they grow, and past what lintel can serve."""

import json
import statistics
import sys
import threading
import time
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from measure import DIRECT, percentiles, report, target
from servers import HEADINGS, Load, bare_handler, lintel_with, measure_all, opa_with
from workload import Inputs, for_other_kinds, policy, renamed, together, with_containers, write

HEAVY_REQUESTS = 30_000


def peak_with_both_sets(lintel: Path, inputs: Inputs, work: Path) -> float:
    with lintel_with(lintel, together(inputs.mutate, inputs.validate), work) as server:
        for path in ("/mutate", "/validate"):
            Load(server, inputs.compliant, path=path).measure(work)
        server.require_complete_work()
        return server.megabytes()


def webhook(lintel: Path, inputs: Inputs, work: Path, bare: Path) -> bool:
    good, bad, update = inputs.compliant, inputs.violating, inputs.update
    one_label = policy("label", "Pod", {"mutate": {"patchStrategicMerge": {"metadata": {"labels": {"seen": "yes"}}}}})
    with ExitStack() as stack:
        ours, idle, cel, labelling, mutating, validating = (
            stack.enter_context(lintel_with(lintel, policies, work))
            for policies in (
                inputs.pod_security,
                for_other_kinds(1),
                inputs.pod_security_cel,
                one_label,
                inputs.mutate,
                inputs.validate,
            )
        )
        opa = stack.enter_context(opa_with(inputs.rego, work))
        floor = stack.enter_context(bare_handler(bare, work))
        if cel.answer(bad, "/validate")["allowed"]:
            sys.exit("the checks in CEL allow the violating Pod")
        loads = {
            "lintel": Load(ours, good, requests=20_000),
            "OPA": Load(opa, good, path="/", requests=5_000),
            "lintel, 64 connections": Load(ours, good, connections=64),
            "OPA, 64 connections": Load(opa, good, path="/", connections=64, requests=5_000),
            "lintel, an update": Load(ours, update),
            "OPA, an update": Load(opa, update, path="/", requests=3_000),
            "lintel, a denial": Load(ours, bad, is_allowed=False),
            "OPA, a denial": Load(opa, bad, is_allowed=False, path="/", requests=3_000),
            "No matching policy": Load(idle, good, requests=20_000),
            "A bare handler": Load(floor, good, requests=20_000),
            "The same checks in CEL": Load(cel, good, requests=20_000),
            "One mutation": Load(labelling, good, path="/mutate"),
            "The mutate set": Load(mutating, good, path="/mutate", requests=5_000),
            "The validate set, with its audits": Load(validating, good, requests=5_000),
            "A new connection each time": Load(ours, good, requests=1_000, flags=["-HConnection: close"]),
        }
        rows = measure_all(loads, work)
        peaks = {"lintel": ours.megabytes(), "OPA": opa.megabytes()}
        for server in (ours, mutating, validating):
            server.require_complete_work()
    peaks["lintel, both sets"] = peak_with_both_sets(lintel, inputs, work)
    report(rows, HEADINGS)
    report({name: [peak] for name, peak in peaks.items()}, ["Peak memory, MB"])
    cpu, p99 = ({name: row[column] for name, row in rows.items()} for column in (0, 2))
    return all(
        [
            target("Times less CPU than OPA", cpu["OPA"] / cpu["lintel"], 10, aim=15),
            target("The same for an update", cpu["OPA, an update"] / cpu["lintel, an update"], 8),
            target("The same for a denial", cpu["OPA, a denial"] / cpu["lintel, a denial"], 5),
            target("The mutate set, times less CPU than OPA's Pod Security", cpu["OPA"] / cpu["The mutate set"], 3),
            target("The same for the validate set", cpu["OPA"] / cpu["The validate set, with its audits"], 3),
            target("Times lower p99 at 8 connections", p99["OPA"] / p99["lintel"], 1),
            target("Times lower p99 at 64", p99["OPA, 64 connections"] / p99["lintel, 64 connections"], 1),
            target(
                "No matching policy over a bare handler", cpu["No matching policy"] / cpu["A bare handler"], 1.5, True
            ),
            target("Times the CPU of no matching policy", cpu["lintel"] / cpu["No matching policy"], 2, at_most=True),
            target("CEL over patterns", cpu["The same checks in CEL"] / cpu["lintel"], 1, at_most=True),
            target("Peak memory with Pod Security, in MB", peaks["lintel"], 25, at_most=True),
            target("Peak memory with both sets, in MB", peaks["lintel, both sets"], 35, at_most=True),
        ]
    )


def growth(lintel: Path, inputs: Inputs, work: Path) -> bool:
    return all([growth_of_pod_security(lintel, inputs, work), growth_of_sets(lintel, inputs, work)])


def growth_of_pod_security(lintel: Path, inputs: Inputs, work: Path) -> bool:
    pss, good, padded = inputs.pod_security, inputs.compliant, inputs.review()
    crowded = with_containers(inputs.review(), 10 * len(padded["request"]["object"]["spec"]["containers"]))
    lines = 9 * good.stat().st_size // 80
    padded["request"]["object"]["metadata"]["annotations"] = {f"example.com/{n:06}": "x" * 55 for n in range(lines)}
    tenfold = together(*(renamed(pss, str(number)) for number in range(10)))
    with ExitStack() as stack:
        sets = [pss, pss + for_other_kinds(1000), tenfold]
        plain, busy, strict = (stack.enter_context(lintel_with(lintel, each, work)) for each in sets)
        loads = {
            "As above": Load(plain, good, requests=30_000),
            "1,000 more policies for other kinds": Load(busy, good, requests=30_000),
            "10 times the policies": Load(strict, good, requests=3_000),
            "10 times the containers": Load(plain, write(crowded, work / "crowded.json"), requests=3_000),
            "10 times the bytes": Load(plain, write(padded, work / "padded.json"), requests=3_000),
        }
        rows = measure_all(loads, work)
    report(rows, HEADINGS)
    base, *others = rows.items()
    return all([target(name, row[0] / base[1][0], 10 if "times" in name else 1.05, True) for name, row in others])


def growth_of_sets(lintel: Path, inputs: Inputs, work: Path) -> bool:
    few, many = (write(with_containers(inputs.review(), count), work / f"{count}.json") for count in (20, 200))
    with ExitStack() as stack:
        sets = {"mutate": inputs.mutate, "validate": inputs.validate}
        servers = {name: stack.enter_context(lintel_with(lintel, each, work)) for name, each in sets.items()}
        loads = {}
        for name, server in servers.items():
            loads[f"The {name} set, 20 containers"] = Load(server, few, path=f"/{name}", requests=1_000)
            loads[f"The {name} set, 200 containers"] = Load(server, many, path=f"/{name}", requests=160)
        rows = measure_all(loads, work)
        for server in servers.values():
            server.require_complete_work()
    report(rows, HEADINGS)
    ratios = {it: rows[f"The {it} set, 200 containers"][0] / rows[f"The {it} set, 20 containers"][0] for it in sets}
    return all([target(f"The {name} set, 200 containers over 20", ratio, 12, True) for name, ratio in ratios.items()])


def overload(lintel: Path, inputs: Inputs, work: Path) -> bool:
    good, bad = inputs.compliant, inputs.violating
    # A rule of some milliseconds, so that the client can ask for far more than lintel can serve.
    walk = {"key": "{{ length(request.object.spec.numbers[?@ > `0`]) }}", "operator": "Equals", "value": -1}
    heavy = inputs.review()
    heavy["request"]["object"]["spec"]["numbers"] = [1] * 60_000
    heavy["request"]["kind"]["kind"] = heavy["request"]["object"]["kind"] = "Heavy"
    (work / "heavy.json").write_text(json.dumps(heavy))
    policies = inputs.pod_security + "".join(
        policy(f"slow-{n}", "Heavy", {"validate": {"deny": {"conditions": [walk]}}}) for n in range(5)
    )
    with lintel_with(lintel, policies, work) as server:
        waits: dict[str, list[float]] = {"probe": [], "review": []}
        is_over, answers = threading.Event(), list[bool]()

        def is_answered() -> bool:
            try:
                return [server.answer(it, "/validate")["allowed"] for it in (good, bad)] == [True, False]
            except urllib.error.HTTPError:
                return False

        def ask() -> None:
            while not is_over.wait(0.05):
                began = time.perf_counter()
                DIRECT.open(f"http://{server.probes}/readyz", timeout=10).close()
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


def soak(lintel: Path, inputs: Inputs, work: Path) -> bool:
    """A minute of load, while the policies change every second."""
    pss, wrong, sizes = inputs.pod_security, 0, list[float]()
    good, bad = inputs.compliant, inputs.violating
    with lintel_with(lintel, pss, work) as server:
        began = time.monotonic()
        while time.monotonic() < began + 60:
            (work / "next").write_text(
                pss + policy(f"p-{len(sizes)}", "Pod", {"validate": {"pattern": {"kind": "Pod"}}})
            )
            (work / "next").rename(server.policies)
            wrong += sum(status != "200" for status, _ in Load(server, good).send(work))
            wrong += [server.answer(it, "/validate")["allowed"] for it in (good, bad)] != [True, False]
            sizes.append(server.megabytes("VmRSS"))
    third = len(sizes) // 3
    grown = statistics.median(sizes[-third:]) - statistics.median(sizes[third : 2 * third])
    return all([target("Wrong answers", wrong, 0, True), target("Growth in the last third, in MB", grown, 1, True)])
