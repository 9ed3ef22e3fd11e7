"""lintel as its chart installs it, behind a real API server: its controllers at scale, and what it adds to a write."""

import http.client
import json
import math
import os
import re
import ssl
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from measure import ROOT, Process, metrics_page, percentiles, report, target, total
from workload import Inputs, policy

NAMESPACES = 2000
POLICIES = 500
PODS = 10_000
REST_SECONDS = 20
CONFIGURATIONS = "/apis/policy.open-cluster-management.io/v1/namespaces/lintel/configurationpolicies"


@dataclass
class Reviews:
    quick: float = 0
    count: float = 0
    refusals: list[str] = field(default_factory=list)

    def meets_target(self, when: str) -> bool:
        if self.refusals:
            print(f"MISSED: {len(self.refusals)} compliant Pods were refused {when}. The first: {self.refusals[0]}")
        what = f"Reviews answered within 10 ms {when}, in % of {self.count:,.0f}"
        return target(what, self.quick / self.count * 100, 99) and not self.refusals


class Cluster:
    def __init__(self, lintel: Path, folder: Path) -> None:
        self.folder, self.local = folder, threading.local()
        self.environment = os.environ | {"LINTEL": str(lintel), "KUBECONFIG": str(folder / "kubeconfig")}

    def run(self, *command: str | Path, text: str = "") -> str:
        done = subprocess.run(command, env=self.environment, input=text, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(f"{command[:3]}: {done.stderr}")
        return done.stdout

    def script(self, verb: str, *arguments: str) -> None:
        self.run(ROOT / "scripts/local-cluster", verb, self.folder, *arguments)

    def enact(self, policies: str) -> None:
        def is_ready(stored: dict[str, Any]) -> bool:
            conditions = stored.get("status", {}).get("conditions", [])
            return any((it["type"], it["status"]) == ("Ready", "True") for it in conditions)

        self.run("kubectl", "apply", "-f-", text=policies)
        # `kubectl wait` takes the policies one by one, at a few a second.
        until(lambda: all(map(is_ready, self.call("GET", "/apis/kyverno.io/v1/clusterpolicies")["items"])), 0.5)

    def call(self, method: str, path: str, body: object = None) -> dict[str, Any]:
        # The API server closes a connection that has been idle for 90 seconds.
        if time.monotonic() > getattr(self.local, "used", -math.inf) + 60:
            config = (self.folder / "kubeconfig").read_text()
            address, ca, self.token = re.findall(r'"(?:https://)?([^"]+)"', config)
            self.local.connection = http.client.HTTPSConnection(address, context=ssl.create_default_context(cafile=ca))
        self.local.used = time.monotonic()
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": kind}
        self.local.connection.request(method, path, json.dumps(body) if body else None, headers)
        return dict(json.load(self.local.connection.getresponse()))

    def create_all(self, path: str, objects: list[dict[str, Any]]) -> float:
        """Gives the seconds that it took."""
        began = time.monotonic()
        with ThreadPoolExecutor(8) as pool:
            for made in pool.map(lambda it: self.call("POST", path.format(**it["metadata"]), it), objects):
                if made["kind"] == "Status":
                    sys.exit(made["message"])
        return time.monotonic() - began

    def metrics(self) -> str:
        return metrics_page(re.findall(r'"metrics":"([^"]+)"', (self.folder / "lintel.log").read_text())[-1])

    def metric(self, name: str, label: str = "") -> float:
        return total(self.metrics(), name, label)

    def process(self) -> Process:
        return Process(int((self.folder / "lintel.pid").read_text()))

    def writes_to(self, resources: str) -> float:
        """What the API server has counted, from any client, for the resources that a regular expression matches."""
        lines = self.run("kubectl", "get", "--raw=/metrics").splitlines()
        series = rf'apiserver_request_total.*resource="({resources})".*verb="(POST|PUT|PATCH|APPLY|DELETE)"'
        return sum(float(line.split()[-1]) for line in lines if re.match(series, line))

    def writes(self) -> float:
        """All but the renewal of Leases, and questions about rights."""
        own = map(self.metric, ["lintel_background_writes_total", "lintel_report_writes_total"])
        return self.writes_to(r"configmaps|\w*policies|\w*reports|updaterequests|events") + sum(own)

    def await_rest(self) -> None:
        def is_quiet() -> bool:
            # Events are paced, so they go on after the work that they tell of.
            before = self.writes()
            time.sleep(2)
            return self.metric("lintel_queue_depth") == 0 and self.writes() == before

        until(is_quiet)

    def at_rest(self) -> list[bool]:
        self.await_rest()
        before, cpu = self.writes(), self.process().cpu_seconds()
        time.sleep(REST_SECONDS)
        share = (self.process().cpu_seconds() - cpu) / REST_SECONDS * 100
        return [
            target("Writes at rest", self.writes() - before, 0, at_most=True),
            target("CPU at rest, in % of a core", share, 1, at_most=True),
        ]

    def dry_run(self, pod: dict[str, Any]) -> dict[str, Any]:
        """The Pod as it would be stored, or the Status of its refusal."""
        return self.call("POST", "/api/v1/namespaces/default/pods?dryRun=All", pod)

    def trial(self, pod: dict[str, Any]) -> float:
        """The milliseconds of one create, as a dry run."""
        began = time.perf_counter()
        if (made := self.dry_run(pod))["kind"] != "Pod":
            sys.exit(made["message"])
        return (time.perf_counter() - began) * 1e3

    @contextmanager
    def admitting(self, pod: dict[str, Any]) -> Iterator[Reviews]:
        """Creates Pods meanwhile. The API server shares the cores, so lintel's own time is what counts."""
        is_over, reviews = threading.Event(), Reviews()

        def counts() -> list[float]:
            name = "kyverno_admission_review_duration_seconds_bucket"
            pods = 'resource_kind="Pod",resource_request_operation="create"'
            return [self.metric(name, f'{pods},le="{bound}"') for bound in ("0.01", "+Inf")]

        def probe() -> None:
            while not is_over.wait(0.05):
                if (made := self.dry_run(pod))["kind"] != "Pod":
                    reviews.refusals.append(made["message"])

        before = counts()
        with ThreadPoolExecutor(1) as pool:
            probing = pool.submit(probe)
            try:
                yield reviews
            finally:
                is_over.set()
            probing.result()
        reviews.quick, reviews.count = (after - earlier for after, earlier in zip(counts(), before, strict=True))


def until(is_done: Callable[[], bool], pause: float = 0.2, patience: float = 900) -> float:
    began = time.monotonic()
    while not is_done():
        if time.monotonic() > began + patience:
            sys.exit("lintel did not finish")
        time.sleep(pause)
    return time.monotonic() - began


@contextmanager
def installed(lintel: Path, work: Path, *helm_arguments: str, **environment: str) -> Iterator[Cluster]:
    cluster = Cluster(lintel, work / "cluster")
    cluster.environment |= environment
    (cluster.folder / "lintel.log").unlink(missing_ok=True)
    try:
        cluster.script("up", *helm_arguments)
        yield cluster
    finally:
        cluster.script("down")


def good_pod(inputs: Inputs, cluster: Cluster) -> dict[str, Any]:
    pod = inputs.review()["request"]["object"]
    account = {"metadata": {"name": pod["spec"].get("serviceAccountName", "default")}}
    cluster.call("POST", "/api/v1/namespaces/default/serviceaccounts", account)
    kept = {key: pod["metadata"].get(key) for key in ("labels", "annotations")}
    return dict(pod, metadata={"name": "trial", "namespace": "default", **kept}, status={})


def config_map(name: str, namespace: str = "") -> dict[str, Any]:
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"level": "info"}}


def configuration(name: str, wanted: dict[str, Any], **rest: object) -> dict[str, Any]:
    templates = [{"complianceType": "musthave", "objectDefinition": wanted}]
    metadata = {"name": name, "annotations": {"lintel.dev/admission": "off"}}
    spec = {"remediationAction": "enforce", "object-templates": templates, **rest}
    return {
        "apiVersion": "policy.open-cluster-management.io/v1",
        "kind": "ConfigurationPolicy",
        "metadata": metadata,
        "spec": spec,
    }


def namespaces(lintel: Path, inputs: Inputs, work: Path) -> bool:
    """Generate rules, and then ConfigurationPolicies, over the same Namespaces."""
    with installed(lintel, work, "--set=features.policyReports.enabled=false") as cluster:
        pod, names = good_pod(inputs, cluster), [f"team-{number}" for number in range(NAMESPACES)]
        cluster.call("POST", "/api/v1/namespaces/default/configmaps", config_map("source"))
        clone: dict[str, Any] = {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "name": "copy",
            "namespace": "{{request.name}}",
        }
        clone |= {"synchronize": True, "clone": {"namespace": "default", "name": "source"}}
        cluster.enact(inputs.pod_security + policy("copy", "Namespace", {"generate": clone}))

        def written(verb: str) -> float:
            return cluster.metric("lintel_background_writes_total", f'verb="{verb}"')

        with cluster.admitting(pod) as reviews:
            burst = cluster.create_all("/api/v1/namespaces", [{"metadata": {"name": name}} for name in names])
            lag = until(lambda: written("create") >= NAMESPACES)
        results = [reviews.meets_target("in the burst")]
        cluster.await_rest()
        cluster.call("PATCH", "/api/v1/namespaces/default/configmaps/source", {"data": {"level": "debug"}})
        fan_out = until(lambda: written("update") >= NAMESPACES)
        results += [*cluster.at_rest(), target("Peak memory in MB", cluster.process().megabytes(), 60, at_most=True)]
        bare = cluster.create_all("/api/v1/namespaces/{namespace}/configmaps", [config_map("bare", it) for it in names])
        rows = {
            f"A client creates {NAMESPACES:,} ConfigMaps, for scale": [bare],
            f"It creates {NAMESPACES:,} Namespaces that each trigger a clone": [burst],
            "The last clone exists, after that": [lag],
            "A changed source has reached every clone": [fan_out],
        }
        report(rows, ["Seconds"])

        cluster.run("kubectl", "delete", "clusterpolicies", "--all")
        cluster.await_rest()
        cluster.script("restart")
        wide = configuration("wide", config_map("settings"), namespaceSelector={"include": ["team-*"]})
        cluster.call("POST", CONFIGURATIONS, wide)
        first = until(lambda: written("create") >= NAMESPACES)
        cluster.await_rest()
        reads, repairs = cluster.metric("kyverno_client_queries_total"), []
        for name in names[:: NAMESPACES // 10]:
            path = f"/api/v1/namespaces/{name}/configmaps/settings"
            cluster.call("PATCH", path, {"data": {"level": "drift"}})
            began = time.monotonic()
            while cluster.call("GET", path)["data"]["level"] != "info":
                time.sleep(0.005)
            repairs.append(time.monotonic() - began)
            time.sleep(2)
        reads = (cluster.metric("kyverno_client_queries_total") - reads) / len(repairs)
        many = [configuration(f"p-{n}", config_map(f"own-{n}", names[n])) for n in range(POLICIES)]
        at_once = cluster.create_all(CONFIGURATIONS, many)
        at_once += until(lambda: written("create") >= NAMESPACES + POLICIES)
        rows = {f"One policy makes {NAMESPACES:,} objects": [first], f"{POLICIES} policies make one each": [at_once]}
        report(rows, ["Seconds"])
        results += [
            target("Slowest of 10 repairs, in seconds", max(repairs), 1, at_most=True),
            target("Calls to the API server for each repair", reads, 20, at_most=True),
            *cluster.at_rest(),
        ]
        print(f"Peak memory in MB: {cluster.process().megabytes():.0f}")
    return all(results)


def scan(lintel: Path, inputs: Inputs, work: Path) -> bool:
    with installed(lintel, work, "--set=features.policyReports.writesPerSecond=1000") as cluster:
        pod = good_pod(inputs, cluster)
        pods = [dict(pod, metadata=pod["metadata"] | {"name": f"pod-{number}"}) for number in range(PODS)]
        cluster.create_all("/api/v1/namespaces/default/pods", pods)
        cluster.enact(inputs.pod_security)

        def scanned() -> bool:
            return cluster.metric("lintel_scanned_objects_total") >= PODS and cluster.metric("lintel_queue_depth") == 0

        with cluster.admitting(pod) as reviews:
            first = until(scanned, 1)
        peak, reports = cluster.process().megabytes(), cluster.metric("lintel_report_writes_total", "create")
        cluster.script("restart")
        second = until(scanned, 1)
        rows = {
            f"First scan of {PODS:,} Pods": [first, peak],
            "After a restart": [second, cluster.process().megabytes()],
        }
        report(rows, ["Seconds", "Peak memory, MB"])
        results = [
            reviews.meets_target("in the scan"),
            target("Reports", reports, PODS),
            target("Peak memory in MB", max(row[1] for row in rows.values()), 60, at_most=True),
            target("Writes of the second scan", cluster.metric("lintel_report_writes_total"), 0, at_most=True),
        ]
    return all(results)


def as_native(documents: list[dict[str, Any]]) -> str:
    """ValidatingPolicies as the API server's own, which have the same fields."""
    native, group = [], "admissionregistration.k8s.io/v1"
    for it in documents:
        spec = {
            key: it["spec"][key]
            for key in ("matchConstraints", "matchConditions", "variables", "validations")
            if key in it["spec"]
        }
        metadata = {"name": it["metadata"]["name"]}
        binding = {"policyName": metadata["name"], "validationActions": ["Deny"]}
        native.append({"apiVersion": group, "kind": "ValidatingAdmissionPolicy", "metadata": metadata, "spec": spec})
        native.append(
            {"apiVersion": group, "kind": "ValidatingAdmissionPolicyBinding", "metadata": metadata, "spec": binding}
        )
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": native})


def create(lintel: Path, inputs: Inputs, work: Path) -> bool:
    """What admission adds to the creation of a Pod. It has no target."""
    with installed(lintel, work, "--set=features.policyReports.enabled=false") as cluster:
        pod, cel = good_pod(inputs, cluster), inputs.pod_security_cel
        privileged = dict(pod, spec=pod["spec"] | {"hostNetwork": True})
        parsed = json.loads(cluster.run("kubectl", "apply", "--dry-run=client", "-ojson", "-f-", text=cel))["items"]
        sets = {
            "No policy": "",
            "lintel, patterns": inputs.pod_security,
            "lintel, CEL": cel,
            "The API server's own CEL policies": as_native(parsed),
        }

        def is_denied() -> bool:
            return bool(cluster.dry_run(privileged)["kind"] != "Pod")

        rows = {}
        for name, policies in sets.items():
            if policies:
                cluster.run("kubectl", "apply", "-f-", text=policies)
                until(is_denied)
                time.sleep(3)
            rows[name] = percentiles([cluster.trial(pod) for _ in range(1_200)][200:])
            if policies:
                cluster.run("kubectl", "delete", "-f-", text=policies)
                until(lambda: not is_denied())
        report(rows, ["p50, ms", "p99, ms"])
    return True
