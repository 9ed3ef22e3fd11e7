"""A large cluster with every sort of policy at once: lintel's memory, its scans, and a restart."""

import sys
import time
from pathlib import Path
from typing import Any

from cluster import CONFIGURATIONS, Cluster, config_map, configuration, good_pod, installed, until
from measure import target
from population import Population
from workload import Inputs, policy, renamed, together

SCAN_PATIENCE_SECONDS = 3600
MANAGED = r"configmaps|\w*policies|updaterequests"
CONTROL_PLANE_SETTINGS = {
    # The reports and their earlier versions may pass etcd's default quota of 2 GiB.
    "ETCD_QUOTA_BACKEND_BYTES": str(8 << 30),
    # With its cache of the reports, the API server would take over 20 GB.
    "WATCH_CACHE": "false",
}


class Stages:
    """Prints a row as each stage ends, since the whole takes long."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.began = cluster, time.monotonic()
        print("\n| | Seconds | Resident, MB | Of that, not from files | Peak so far, MB |\n|---|---:|---:|---:|---:|")

    def end(self, name: str) -> None:
        sizes = [self.cluster.process().megabytes(field) for field in ("VmRSS", "RssAnon", "VmHWM")]
        figures = [time.monotonic() - self.began, *sizes]
        print(f"| {name} | {' | '.join(f'{figure:,.1f}' for figure in figures)} |", flush=True)
        self.began = time.monotonic()


def generate_rule() -> str:
    isolation = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "name": "isolation"}
    data = {"spec": {"podSelector": {}, "policyTypes": ["Ingress"]}}
    where = {"namespace": "{{request.object.metadata.name}}", "generateExisting": True, "synchronize": True}
    match = {"any": [{"resources": {"kinds": ["Namespace"], "names": ["team-*"]}}]}
    return policy("isolate-teams", "Namespace", {"match": match, "generate": {**isolation, **where, "data": data}})


def admission_policies(inputs: Inputs, population: Population) -> str:
    match = {"any": [{"resources": {"kinds": population.kinds_in_use}}]}
    gadgets = policy("gadgets", "", {"match": match, "validate": {"pattern": {"spec": {"size": "<10"}}}})
    # A validate set may hold the Pod Security policies too, as audits under the same names.
    return together(renamed(inputs.pod_security, "enforced"), inputs.mutate, inputs.validate) + gadgets


def await_created(cluster: Cluster, count: int) -> None:
    until(lambda: cluster.metric("lintel_background_writes_total", 'verb="create"') >= count, 1)
    cluster.await_rest()


def await_scan(cluster: Cluster, population: Population) -> None:
    def is_done() -> bool:
        # lintel would wait for an API server that has run out of memory, and this would wait with it.
        cluster.run("kubectl", "get", "--raw=/version")
        pods = cluster.metric("lintel_scanned_objects_total", '"Pod"')
        return pods >= population.pods and cluster.metric("lintel_queue_depth") == 0

    until(is_done, 2, SCAN_PATIENCE_SECONDS)


def reports_on_lintel(cluster: Cluster) -> set[str]:
    return set(cluster.run("kubectl", "get", "policyreports", "--namespace=lintel", "--output=name").split())


def restart(cluster: Cluster, pod: dict[str, Any]) -> float:
    """The seconds from the start of the process until a policy's denial comes back through the API server."""
    violating = dict(pod, spec=pod["spec"] | {"hostPID": True})

    def is_denied() -> bool:
        answer = cluster.dry_run(violating)
        if answer["kind"] == "Pod":
            sys.exit("a violating Pod was admitted after the restart")
        # A webhook that cannot be reached refuses the Pod too, but in other words.
        return "blocked due to the following policies" in answer["message"]

    cluster.script("restart")
    until(is_denied, 0.05)
    return cluster.process().age_seconds()


def large(lintel: Path, inputs: Inputs, work: Path, scale: float) -> bool:
    population = Population.at(scale)
    print(population)
    with installed(
        lintel, work, "--set=features.policyReports.writesPerSecond=1000", **CONTROL_PLANE_SETTINGS
    ) as cluster:
        pod, stages = good_pod(inputs, cluster), Stages(cluster)
        stages.end("An empty cluster")
        population.create(cluster, pod)
        stages.end("The CRDs, namespaces and objects, with no policy")
        cluster.enact(generate_rule())
        await_created(cluster, len(population.namespaces))
        stages.end("The generate rule")
        wide = configuration("wide", config_map("settings"), namespaceSelector={"include": ["team-*"]})
        cluster.create_all(CONFIGURATIONS, [wide])
        await_created(cluster, 2 * len(population.namespaces))
        stages.end("The ConfigurationPolicy")

        cluster.enact(admission_policies(inputs, population))
        stages.end("The other policies, until they are ready")
        with cluster.admitting(pod) as in_scan:
            await_scan(cluster, population)
        stages.end("The first scan, after that")
        cluster.await_rest()
        stages.end("At rest")
        reports = cluster.metric("lintel_report_writes_total", 'verb="create"')
        peak = cluster.process().megabytes()
        earlier_writes, earlier_reports = cluster.writes_to(MANAGED), reports_on_lintel(cluster)
        (work / "metrics-before-restart.txt").write_text(cluster.metrics())

        admits_after = restart(cluster, pod)
        stages.end("Restarted, and admitting")
        with cluster.admitting(pod) as in_rescan:
            await_scan(cluster, population)
        stages.end("The rescan")
        cluster.await_rest()
        stages.end("At rest again")
        # Events are left out: the trial Pods cause some, and a scan records one only when it writes a report.
        writes = cluster.writes_to(MANAGED) - earlier_writes + cluster.metric("lintel_report_writes_total")
        # A restart replaces lintel's EndpointSlice, and the new one is due a report if a policy matches it.
        writes -= len(reports_on_lintel(cluster) - earlier_reports)
        (work / "metrics-after-restart.txt").write_text(cluster.metrics())
        print()
        return all(
            [
                target("Reports", reports, population.pods),
                target("Peak memory in MB", peak, 150, at_most=True),
                target("Peak memory after the restart, in MB", cluster.process().megabytes(), 150, at_most=True),
                target("Seconds until the restarted replica admits", admits_after, 5, at_most=True),
                target("Writes after the restart", writes, 0, at_most=True),
                in_scan.meets_target("in the first scan"),
                in_rescan.meets_target("in the rescan"),
            ]
        )
