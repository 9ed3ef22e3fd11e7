"""The policies and reviews that the parts work on: those from files, and those that they make."""

import itertools
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

OWN_INPUTS = Path(__file__).resolve().parent / "inputs"


@dataclass(frozen=True)
class Inputs:
    """Policies for lintel are text, since parts combine them. The rest are files, which other programs read."""

    pod_security: str
    pod_security_cel: str
    mutate: str
    validate: str
    rego: Path
    compliant: Path
    violating: Path
    update: Path

    @staticmethod
    def read(folder: Path) -> "Inputs":
        if (folder / "bench").is_dir():
            sets, reviews = folder / "bench", folder / "corpus/admission"
            standard, prefix = "pss", "library-"
            cel = denying(folder / "corpus/kyverno/library/pod-security-vpol")
        else:
            sets, reviews = folder, folder
            standard, prefix = "pod-security", ""
            cel = (folder / "pod-security-cel.yaml").read_text()
        return Inputs(
            pod_security=(sets / f"{standard}.yaml").read_text(),
            pod_security_cel=cel,
            mutate=(sets / f"{prefix}mutate.yaml").read_text(),
            validate=(sets / f"{prefix}validate.yaml").read_text(),
            rego=(sets / f"{standard}.rego").resolve(strict=True),
            compliant=(reviews / "pod-compliant.json").resolve(strict=True),
            violating=(reviews / "pod-violating.json").resolve(strict=True),
            update=(reviews / "pod-update-label.json").resolve(strict=True),
        )

    def review(self) -> dict[str, Any]:
        """A copy of the compliant Pod's review, for the caller to change."""
        return dict(json.loads(self.compliant.read_text()))


def denying(library: Path) -> str:
    """The ValidatingPolicies of a folder of Kyverno's library, where they only audit."""
    files = [file for file in sorted(library.glob("*/*/*.yaml")) if file.stem == file.parent.name]
    return re.sub(r"(validationActions:\s+(- |\[))Audit", r"\1Deny", together(*map(Path.read_text, files)))


def together(*sets: str) -> str:
    return "\n---\n".join(sets)


def renamed(policies: str, suffix: str) -> str:
    return re.sub(r"(?m)^(  name: .*)", rf"\1-{suffix}", policies)


def policy(name: str, kind: str, body: dict[str, Any]) -> str:
    rule = {"name": "r", "match": {"any": [{"resources": {"kinds": [kind]}}]}, **body}
    spec = {"validationFailureAction": "Enforce", "rules": [rule]}
    document = {"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": name}, "spec": spec}
    return f"\n---\n{json.dumps(document)}\n"


def for_other_kinds(count: int) -> str:
    body = {"validate": {"pattern": {"metadata": {"labels": {"team": "?*"}}}}}
    return "".join(policy(f"other-{number}", f"Kind{number}", body) for number in range(count))


def with_containers(review: dict[str, Any], count: int) -> dict[str, Any]:
    """Repeats the Pod's containers until there are `count`."""
    spec = review["request"]["object"]["spec"]
    models = zip(range(count), itertools.cycle(spec["containers"]))
    spec["containers"] = [it | {"name": f"{it['name']}-{number}"} for number, it in models]
    return review


def write(review: dict[str, Any], file: Path) -> Path:
    """Without spaces, as the API server sends it."""
    file.write_text(json.dumps(review, separators=(",", ":")))
    return file
