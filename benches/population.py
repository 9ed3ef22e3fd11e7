"""The objects of a large cluster, and how they get into it."""

import json
import math
import time
from dataclasses import dataclass
from typing import Any

from cluster import Cluster, config_map, until

PODS_PER_NAMESPACE = 6
OBJECTS_PER_NAMESPACE = 10
GROUP = "bench.example.com"


@dataclass
class Population:
    """Each namespace holds Pods, a Deployment, a Service, a ServiceAccount, and a ConfigMap or a custom resource."""

    namespaces: list[str]
    custom_kinds: list[str]

    @staticmethod
    def at(scale: float) -> "Population":
        namespaces = [f"team-{number}" for number in range(math.ceil(5_000 * scale))]
        return Population(namespaces, [f"Gadget{number}" for number in range(math.ceil(300 * scale))])

    @property
    def pods(self) -> int:
        return PODS_PER_NAMESPACE * len(self.namespaces)

    @property
    def kinds_in_use(self) -> list[str]:
        """Most of a cluster's CRDs have no objects."""
        return self.custom_kinds[::10]

    def __str__(self) -> str:
        objects = f"{OBJECTS_PER_NAMESPACE * len(self.namespaces):,} objects, of which {self.pods:,} are Pods"
        return f"{objects}, in {len(self.namespaces):,} namespaces, with {len(self.custom_kinds)} CRDs"

    def create(self, cluster: Cluster, pod: dict[str, Any]) -> None:
        def in_each(namespaces: list[str], prefix: str, resource: str, model: dict[str, Any]) -> None:
            objects = [dict(model, metadata=model["metadata"] | {"namespace": it}) for it in namespaces]
            cluster.create_all(f"{prefix}/namespaces/{{namespace}}/{resource}", objects)

        cluster.create_all("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", [*map(crd, self.custom_kinds)])
        cluster.run("kubectl", "create", "-f-", text=json.dumps(right_to_scan()))
        cluster.create_all("/api/v1/namespaces", [{"metadata": {"name": name}} for name in self.namespaces])
        labels = pod["metadata"]["labels"]
        metadata = {"name": "app", "labels": labels, "annotations": pod["metadata"]["annotations"]}
        spec = pod["spec"] | {"serviceAccountName": "app", "serviceAccount": "app"}
        # These come first, so that the controller manager gets through them while the rest are created.
        in_each(self.namespaces, "/apis/apps/v1", "deployments", deployment(metadata, spec))
        in_each(self.namespaces, "/api/v1", "serviceaccounts", {"metadata": metadata})
        service = {"metadata": metadata, "spec": {"selector": labels, "ports": [{"name": "web", "port": 80}]}}
        in_each(self.namespaces, "/api/v1", "services", service)
        in_each(self.namespaces[::2], "/api/v1", "configmaps", config_map("app"))
        for number, kind in enumerate(self.kinds_in_use):
            custom = {"apiVersion": f"{GROUP}/v1", "kind": kind, "metadata": metadata, "spec": {"size": 3}}
            in_each(self.namespaces[1::2][number :: len(self.kinds_in_use)], f"/apis/{GROUP}/v1", plural(kind), custom)
        for number in range(PODS_PER_NAMESPACE):
            replica = {"metadata": metadata | {"name": f"app-{number}"}, "spec": spec}
            in_each(self.namespaces, "/api/v1", "pods", replica)
        await_controller_manager(cluster)


def await_controller_manager(cluster: Cluster) -> None:
    """It adds to each namespace at 20 writes a second, which must not be taken for lintel's."""

    def is_quiet() -> bool:
        resources = "configmaps|serviceaccounts|deployments"
        before = cluster.writes_to(resources)
        time.sleep(5)
        return cluster.writes_to(resources) == before

    until(is_quiet)


def plural(kind: str) -> str:
    return f"{kind.lower()}s"


def crd(kind: str) -> dict[str, Any]:
    # An operator's CRD is mostly its schema, so these get some 15 kB of one.
    text = {"type": "string", "description": "A setting of the gadget, which its operator reads. " * 4}
    fields = {"size": {"type": "integer"}} | {f"setting{number}": text for number in range(60)}
    schema = {"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    names = {"kind": kind, "plural": plural(kind)}
    spec = {"group": GROUP, "scope": "Namespaced", "names": names, "versions": [version]}
    return {"metadata": {"name": f"{plural(kind)}.{GROUP}"}, "spec": spec}


def right_to_scan() -> dict[str, Any]:
    return {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {"name": "gadgets", "labels": {"rbac.kyverno.io/aggregate-to-reports-controller": "true"}},
        "rules": [{"apiGroups": [GROUP], "resources": ["*"], "verbs": ["get", "list", "watch"]}],
    }


def deployment(metadata: dict[str, Any], pod_spec: dict[str, Any]) -> dict[str, Any]:
    labels = metadata["labels"]
    template = {"metadata": {"labels": labels}, "spec": pod_spec}
    # Paused and with no deadline, it costs the controller manager one write instead of four or more.
    idle = {"replicas": 0, "paused": True, "progressDeadlineSeconds": 2**31 - 1}
    return {"metadata": metadata, "spec": {"selector": {"matchLabels": labels}, "template": template, **idle}}
