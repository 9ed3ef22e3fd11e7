#!/usr/bin/env python3
"""Prints crates/compare/src/merge/built_in.json: how server-side apply merges Kubernetes' built-in kinds.

    merge_schemas.py CLIENT-GO API

The arguments are the folders of the Go modules k8s.io/client-go and k8s.io/api, at the newest release. It needs PyYAML.
crates/compare/src/merge/schema.rs explains the format.
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

import yaml

Definition = dict[str, Any]
# A type's short name, its merge rules, or None where the defaults apply.
Node = str | dict[str, Any] | None

client_go, api = map(Path, sys.argv[1:])
source = (client_go / "applyconfigurations/internal/internal.go").read_text()
TYPES = {item["name"]: item for item in yaml.safe_load(source.split("`")[1])["types"]}
reduced: dict[str, Node] = {}


def fields_of(definition: Definition) -> dict[str, Definition]:
    return {field["name"]: field for field in definition.get("map", {}).get("fields", [])}


def reference(name: str) -> str | None:
    """The short name of a type, or None if it merges as anything does by default."""
    if name.startswith("__untyped"):
        return None
    short = ".".join(name.split(".")[-3:])
    if short not in reduced:
        reduced[short] = {"is being reduced": True}
        reduced[short] = reduce(TYPES[name])
    return short if reduced[short] else None


def reduce(definition: Definition) -> Node:
    node: dict[str, Any]
    if "namedType" in definition:
        return (
            {"atomic": True}
            if definition.get("elementRelationship") == "atomic"
            else reference(definition["namedType"])
        )
    if "scalar" in definition:
        return None
    if "list" in definition:
        items = definition["list"]
        if items.get("elementRelationship") != "associative":
            return None
        if "keys" not in items:
            return {"set": True}
        fields = fields_of(TYPES[items["elementType"]["namedType"]])
        # An empty default stands for a required field.
        node = {
            "keys": {key: fields[key].get("default") or None for key in items["keys"]},
            "items": reduce(items["elementType"]),
        }
    elif definition["map"].get("elementRelationship") == "atomic":
        return {"atomic": True}
    else:
        inner = {name: rules for name, field in fields_of(definition).items() if (rules := reduce(field["type"]))}
        node = {"fields": inner, "values": reduce(definition["map"].get("elementType", {"scalar": ""}))}
    return {key: value for key, value in node.items() if value} or None


kinds: dict[str, Node] = {}
for name, definition in TYPES.items():
    if name.startswith("io.k8s.api.") and {"apiVersion", "kind", "metadata"} <= fields_of(definition).keys():
        package, version, kind = name.split(".")[-3:]
        group = re.findall(r'GroupName = "(.*)"', (api / package / version / "register.go").read_text())[0]
        kinds[f"{group}/{version}/{kind}".lstrip("/")] = reference(name)

entries = sorted(kinds.items()) + sorted((name, node) for name, node in reduced.items() if node)
print("{\n" + ",\n".join(f"{json.dumps(name)}: {json.dumps(node)}" for name, node in entries) + "\n}")
