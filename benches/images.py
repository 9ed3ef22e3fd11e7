"""Signed images, from a registry on loopback that takes 50 ms for every answer."""

import copy
import json
import os
import re
import socket
import statistics
import subprocess
import sys
import threading
import time
import urllib.error
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from commands import timed
from measure import DIRECT, ROUNDS, free_address, report, target
from servers import HEADINGS, Load, Server, lintel_with, measure_all
from workload import Inputs, policy, write

LATENCY_SECONDS = 0.05
IMAGES = 10
CONCURRENT_PODS = 200
APPLIED_PODS = 100


class SlowRegistry(ThreadingHTTPServer):
    """Stands before a real registry, delays its answers, and counts them."""

    request_queue_size = 256

    def __init__(self, upstream: str) -> None:
        super().__init__(("127.0.0.1", 0), Relay)
        self.upstream = upstream
        self.host = f"127.0.0.1:{self.server_port}"
        self.requests: list[str] = []


class Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: SlowRegistry

    def handle(self) -> None:
        # Clients try TLS first. Its handshake has no line end, for which the base class would wait.
        if self.connection.recv(1, socket.MSG_PEEK) == b"\x16":
            self.wfile.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        else:
            super().handle()

    def do_GET(self) -> None:
        due = time.monotonic() + LATENCY_SECONDS
        self.server.requests.append(self.path)
        try:
            answer = DIRECT.open(f"http://{self.server.upstream}{self.path}")
        except urllib.error.HTTPError as error:
            answer = error
        body = answer.read()
        time.sleep(max(0, due - time.monotonic()))
        self.send_response(answer.status)
        for name in ("Content-Type", "Docker-Content-Digest"):
            self.send_header(name, answer.headers.get(name, ""))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_HEAD = do_GET

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def offline(work: Path) -> Iterator[None]:
    """Go uses no proxy for loopback, and this proxy takes every other request nowhere."""
    before, nowhere = dict(os.environ), f"http://{free_address()}"
    os.environ.update(HTTP_PROXY=nowhere, HTTPS_PROXY=nowhere, NO_PROXY="127.0.0.1", no_proxy="127.0.0.1")
    os.environ.update(DOCKER_CONFIG=str(work), COSIGN_PASSWORD="")
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


@contextmanager
def signed_images(work: Path) -> Iterator[tuple[SlowRegistry, list[str]]]:
    """A registry with the signed images `app-N:1`, and their digests. The key is in cosign.pub."""

    def run(command: str) -> str:
        return subprocess.run(command.split(), cwd=work, check=True, capture_output=True, text=True).stdout

    address = free_address()
    serve = ["crane", "registry", "serve", "--address", address]
    with subprocess.Popen(serve, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as crane:
        try:
            run(f"curl --noproxy * -s --retry 20 --retry-all-errors --retry-delay 1 http://{address}/v2/")
            run("cosign generate-key-pair")
            digests = []
            for number in range(IMAGES):
                (work / "content").write_text(str(number))
                run("tar -cf layer.tar content")
                image = run(f"crane append --oci-empty-base -f layer.tar -t {address}/app-{number}:1").strip()
                flags = "--use-signing-config=false --new-bundle-format=false --tlog-upload=false --yes"
                run(f"cosign sign --key cosign.key {flags} {image}")
                digests.append(image.partition("@")[2])
            with SlowRegistry(address) as registry:
                threading.Thread(target=registry.serve_forever, daemon=True).start()
                yield registry, digests
                registry.shutdown()
        finally:
            crane.terminate()


def signature_policy(work: Path, uses_cache: bool = True) -> str:
    keys = {
        "publicKeys": (work / "cosign.pub").read_text(),
        "rekor": {"url": "https://rekor.example", "ignoreTlog": True},
        "ctlog": {"ignoreSCT": True},
    }
    entry = {"imageReferences": ["*"], "useCache": uses_cache, "attestors": [{"entries": [{"keys": keys}]}]}
    return policy("signed", "Pod", {"verifyImages": [entry | {"mutateDigest": True}]})


def review_of(images: list[str], inputs: Inputs) -> dict[str, Any]:
    """The compliant Pod's review, with one container for each image."""
    review = inputs.review()
    spec = review["request"]["object"]["spec"]
    spec.pop("initContainers", None)
    first = spec["containers"][0]
    spec["containers"] = [copy.deepcopy(first) | {"name": f"c{n}", "image": it} for n, it in enumerate(images)]
    return review


def milliseconds(server: Server, review: Path) -> float:
    samples = []
    for _ in range(1 + 5 * ROUNDS):
        began = time.perf_counter()
        if "patch" not in server.answer(review, "/mutate"):
            sys.exit(f"{review.name} was not verified")
        samples.append((time.perf_counter() - began) * 1e3)
    return statistics.median(samples[1:])


def applied(lintel: Path, tags: list[str], inputs: Inputs, work: Path) -> dict[str, list[float]]:
    pods = [review_of([tags[n % IMAGES]], inputs)["request"]["object"] for n in range(APPLIED_PODS)]
    for number, pod in enumerate(pods):
        pod["metadata"]["name"] = f"pod-{number}"
    (work / "pods.yaml").write_text("\n---\n".join(map(json.dumps, pods)))
    (work / "policy.yaml").write_text(signature_policy(work).removeprefix("\n---\n"))
    arguments = ["apply", f"{work}/policy.yaml", "--resource", f"{work}/pods.yaml", "--registry"]
    ours = sorted(timed([str(lintel), *arguments], work) for _ in range(ROUNDS))[ROUNDS // 2]
    theirs = timed(["kyverno", *arguments], work)
    for _, output in (ours, theirs):
        if not re.search(r"pass: [1-9]00, fail: 0, warn: 0, error: 0", output):
            sys.exit(f"not every image was verified: {output[-500:]}")
    return {"lintel apply": ours[0], "kyverno apply": theirs[0]}


def images(lintel: Path, inputs: Inputs, work: Path) -> bool:
    with ExitStack() as stack:
        stack.enter_context(offline(work))
        registry, digests = stack.enter_context(signed_images(work))
        tags = [f"{registry.host}/app-{number}:1" for number in range(IMAGES)]
        one, ten, pinned = (
            write(review_of(each, inputs), work / f"{name}.json")
            for name, each in [("one", tags[:1]), ("ten", tags), ("pinned", [f"{tags[0]}@{digests[0]}"])]
        )
        loopback = "--allow-calls-to=127.0.0.0/8"
        uncached = stack.enter_context(lintel_with(lintel, signature_policy(work, False), work, loopback))
        cached = stack.enter_context(lintel_with(lintel, signature_policy(work), work, loopback))
        ordinary = stack.enter_context(lintel_with(lintel, inputs.pod_security, work))

        times = [milliseconds(uncached, review) for review in (one, ten)]
        burst = Load(cached, one, path="/mutate", requests=CONCURRENT_PODS, connections=CONCURRENT_PODS)
        if [status for status, _ in burst.send(work)] != ["200"] * CONCURRENT_PODS:
            sys.exit("not every Pod of the burst was answered")
        joined = cached.metric("lintel_image_verifications_total")

        registry.requests.clear()
        loads = {
            "Pod Security": Load(ordinary, pinned, requests=20_000),
            "Cached, validating": Load(cached, pinned, requests=20_000),
            "Cached, mutating": Load(cached, pinned, path="/mutate", requests=20_000),
        }
        rows, calls = measure_all(loads, work), len(registry.requests)
        peaks = {"With the image policy": [cached.megabytes()], "Without": [ordinary.megabytes()]}
        commands = applied(lintel, tags, inputs, work)

    report({"One image": times[:1], "Ten images": times[1:]}, ["Uncached review, ms"])
    report(rows, HEADINGS)
    report(peaks, ["Peak memory, MB"])
    report(commands, [f"{APPLIED_PODS} Pods, ms", "Peak memory, MB"])
    (_, base), *others = rows.items()
    return all(
        [
            target("Ten images over one", times[1] / times[0], 1.5, at_most=True),
            target(f"Verifications for {CONCURRENT_PODS} Pods", joined, 1, at_most=True) and joined == 1,
            target("Registry calls for cached reviews", calls, 0, at_most=True),
            *(target(f"{name}, over Pod Security", row[0] / base[0], 2, at_most=True) for name, row in others),
            target("Times faster than Kyverno", commands["kyverno apply"][0] / commands["lintel apply"][0], 1),
        ]
    )
