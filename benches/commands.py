"""`lintel apply` beside Kyverno's, and `lintel build` beside kustomize."""

import copy
import json
import subprocess
import sys
import time
from pathlib import Path

from measure import ROUNDS, report, target
from workload import Inputs

PODS = 1000
BUILD_SIZES = (500, 5000)


def timed(command: list[str], work: Path) -> tuple[list[float], str]:
    """Milliseconds and peak megabytes, and the output."""
    # A child starts with its parent's peak, so GNU time, which is small, is the one to start it.
    started = time.perf_counter()
    done = subprocess.run(["time", "-qf%M", f"-o{work}/peak", *command], capture_output=True, text=True, check=False)
    elapsed = time.perf_counter() - started
    return [elapsed * 1e3, int((work / "peak").read_text()) * 1024 / 1e6], done.stdout


def apply(lintel: Path, inputs: Inputs, work: Path) -> bool:
    pod = inputs.review()["request"]["object"]
    pods = [copy.deepcopy(pod) for _ in range(PODS)]
    for number, each in enumerate(pods):
        each["metadata"]["name"] = f"pod-{number}"
    # As YAML, which is how manifests are kept. lintel writes it.
    (work / "pods.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": pods}))
    (work / "policies.yaml").write_text(inputs.pod_security)
    arguments = ["apply", f"{work}/policies.yaml", "--resource"]
    subprocess.run([lintel, *arguments, work / "pods.json", "-o", work / "pods.yaml"], check=True, capture_output=True)

    arguments.append(f"{work}/pods.yaml")
    ours = sorted(timed([str(lintel), *arguments], work) for _ in range(ROUNDS))[ROUNDS // 2]
    theirs = timed(["unshare", "--map-root-user", "--net", "kyverno", *arguments], work)
    if len(summaries := {output.splitlines()[-1] for _, output in (ours, theirs)}) > 1:
        sys.exit(f"the results differ: {summaries}")
    report({"lintel apply": ours[0], "kyverno apply": theirs[0]}, [f"{PODS:,} Pods, ms", "Peak memory, MB"])
    return all(
        [
            target("Times faster than Kyverno", theirs[0][0] / ours[0][0], 100),
            target("Times less memory", theirs[0][1] / ours[0][1], 3),
        ]
    )


APP = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: NAME
spec:
  selector:
    matchLabels: {app: NAME}
  template:
    metadata:
      labels: {app: NAME}
    spec:
      serviceAccountName: NAME
      containers:
        - name: app
          image: shop/app:1.0
          ports:
            - containerPort: 8080
          envFrom:
            - configMapRef: {name: NAME}
---
apiVersion: v1
kind: Service
metadata:
  name: NAME
spec:
  selector: {app: NAME}
  ports:
    - port: 80
      targetPort: 8080
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: NAME
"""
OVERLAY = """\
resources: [../base]
namespace: prod
namePrefix: prod-
labels:
  - {pairs: {tier: prod}, includeSelectors: true}
images:
  - {name: shop/app, newTag: "2.0"}
patches:
  - target: {kind: Deployment}
    patch: |
      kind: Deployment
      metadata: {name: any}
      spec: {template: {spec: {containers: [{name: app, resources: {limits: {memory: 1Gi}}}]}}}
"""


def overlay_of(objects: int, root: Path) -> Path:
    """Applications of four objects each, in a base, under an overlay that renames, labels and patches them."""
    base, overlay, names = root / "base", root / "prod", [f"app-{number}" for number in range(objects // 4)]
    base.mkdir(parents=True)
    overlay.mkdir()
    for name in names:
        (base / f"{name}.yaml").write_text(APP.replace("NAME", name))
    generators = [{"name": name, "literals": [f"name={name}"]} for name in names]
    listed = {"resources": [f"{name}.yaml" for name in names], "configMapGenerator": generators}
    (base / "kustomization.yaml").write_text(json.dumps(listed))
    (overlay / "kustomization.yaml").write_text(OVERLAY)
    return overlay


def build(lintel: Path, _inputs: Inputs, work: Path) -> bool:
    rows = {}
    for size in BUILD_SIZES:
        arguments = ["build", str(overlay_of(size, work / f"tree-{size}"))]
        ours = sorted(timed([str(lintel), *arguments], work) for _ in range(ROUNDS))[ROUNDS // 2]
        theirs = timed(["unshare", "--map-root-user", "--net", "kustomize", *arguments], work)
        if ours[1] != theirs[1] or ours[1].count("---\n") != size - 1:
            sys.exit(f"the builds of {size} objects differ")
        rows[size] = [*ours[0], *theirs[0]]
    headings = ["lintel, ms", "lintel, MB", "kustomize, ms", "kustomize, MB"]
    report({f"{size:,} objects": row for size, row in rows.items()}, headings)
    small, large = BUILD_SIZES
    growth = rows[large][0] / large / (rows[small][0] / small)
    return all(
        [
            *(target(f"Times faster than kustomize at {size:,}", row[2] / row[0], 10) for size, row in rows.items()),
            target("Growth of the time for one object", growth, 1.5, at_most=True),
        ]
    )
