"""The Helm chart as it is rendered. scripts/check-kubernetes offers it to a real API server."""

import base64
import json
import os
import re
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
import yaml

from moot_orchestrator import VERSION
from moot_worker.cluster import probes
from tests.support.cluster import REDIS_SERVER, free_port, until
from tests.support.gitea import TOOLS
from tests.support.launch import run_moot, start_moot
from tests.support.needs import require

CHART = Path(__file__).parents[2] / "deploy/helm/moot"
EVERYTHING = {
    "image": {"pullSecrets": ["registry"]},
    "worker": {"keysSecret": "providers", "nodeSelector": {"pool": "agents"}},
    "server": {"keysSecret": "forge", "replicas": 2},
    "redis": {"urlSecret": "sentinels"},
    "ingress": {"host": "moot.example.com", "tlsSecret": "tls"},
    "metrics": {"tokenSecret": "scraper", "labels": {"release": "prometheus"}},
    "autoscaling": {"prometheus": "http://prometheus.example.com"},
}
CONFIG = """
[agents.gpt]
model = "openai:gpt-5.5"

[sandbox]
backend = "none"

[forges.home]
kind = "gitea"
url = "http://127.0.0.1:{port}"
token_env = "FORGE_TOKEN"
secret_env = "FORGE_SECRET"
repositories = ["acme/*"]
"""


def helm(*arguments, values):
    require((TOOLS / "helm").exists(), "helm is missing; run scripts/install-forge")
    command = [TOOLS / "helm", *arguments, CHART, "--values", "-"]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def render(values):
    done = helm("template", "moot", values=values)
    assert done.returncode == 0, done.stderr
    return {(o["kind"], o["metadata"]["name"]): o for o in yaml.safe_load_all(done.stdout) if o}


def pods(objects):
    specs = [
        o["spec"]["template"]["spec"] for o in objects.values() if "template" in o.get("spec", ())
    ]
    return {spec["containers"][0]["name"]: spec for spec in specs}


def secrets_of(pod):
    return set(re.findall(r'"secret(?:Key)?Ref": {"name": "([^"]+)"', json.dumps(pod)))


@pytest.mark.gitea
@pytest.mark.parametrize(
    ("values", "secrets"),
    [
        ({}, {role: {"moot-redis"} for role in ("server", "worker", "redis")}),
        (EVERYTHING, {"server": {"forge", "sentinels"}, "worker": {"providers", "sentinels"}}),
    ],
    ids=["defaults", "everything"],
)
def test_the_chart_passes_lint_and_its_pods_are_restricted_with_their_own_secrets(values, secrets):
    linted = helm("lint", "--strict", values=values)
    assert linted.returncode == 0, linted.stdout
    objects = render(values)
    assert {role: secrets_of(pod) for role, pod in pods(objects).items()} == secrets
    assert pods(objects)["worker"]["containers"][0]["image"].endswith(f":{VERSION}")
    # An upgrade must not undo what the autoscaler chose.
    scaled = ("ScaledObject", "moot-worker") in objects
    assert scaled == bool(values) != ("replicas" in objects["StatefulSet", "moot-worker"]["spec"])
    for pod in pods(objects).values():
        assert pod["automountServiceAccountToken"] is False
        assert not {"hostNetwork", "hostPID", "hostIPC", "initContainers"} & set(pod)
        context = pod["securityContext"]
        assert context.pop("runAsNonRoot") is True
        assert context.pop("runAsUser") > 0
        assert context.pop("seccompProfile") == {"type": "RuntimeDefault"}
        assert set(context) <= {"runAsGroup", "fsGroup", "fsGroupChangePolicy"}
        for volume in pod.get("volumes", ()):
            assert set(volume) <= {"name", "configMap", "emptyDir"}
        for container in pod["containers"]:
            assert not any("hostPort" in port for port in container["ports"])
            assert container["securityContext"] == {
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
            }


@pytest.mark.gitea
def test_one_secret_for_both_servers_and_workers_is_refused():
    done = helm("template", values={role: {"keysSecret": "all"} for role in ("server", "worker")})
    assert done.returncode == 1
    assert "name the same Secret" in done.stderr


class Container:
    """A rendered container as a process here, with folders for volumes and ports on loopback."""

    def __init__(self, role, objects, secrets, ports, folder):
        pod = pods(objects)[role]
        (self.spec,) = pod["containers"]
        self.port = ports[self.spec["ports"][0]["containerPort"]]
        self._moved = {str(theirs): str(ours) for theirs, ours in ports.items()}
        self._moved |= {"0.0.0.0": "127.0.0.1", "moot-redis": "127.0.0.1"}
        self._moved["port 6379"] = f"port {ports[6379]}\nbind 127.0.0.1"
        for mount in self.spec["volumeMounts"]:
            (folder / role / mount["name"]).mkdir(parents=True)
            self._moved[mount["mountPath"]] = str(folder / role / mount["name"])
        for volume in pod.get("volumes", ()):
            if "configMap" in volume:
                for name, text in objects["ConfigMap", volume["configMap"]["name"]]["data"].items():
                    (folder / role / volume["name"] / name).write_text(text)
        self.env = dict(os.environ)
        for source in self.spec.get("envFrom", ()):
            self.env |= secrets[source["secretRef"]["name"]]
        for variable in self.spec["env"]:
            if source := variable.get("valueFrom", {}).get("secretKeyRef"):
                self.env[variable["name"]] = secrets[source["name"]][source["key"]]
            else:
                self.env[variable["name"]] = self._here(variable["value"])

    def start(self, stack):
        if "command" in self.spec:
            process = subprocess.Popen([*map(self._here, self.spec["command"])], env=self.env)
        else:
            process = start_moot(*map(self._here, self.spec["args"]), env=self.env)
        stack.enter_context(process)
        stack.callback(process.kill)
        until(lambda: process.poll() is not None or self.passes("readinessProbe"))
        assert process.poll() is None
        return process

    def passes(self, name):
        probe = self.spec[name]
        if "exec" in probe:
            command = [*map(self._here, probe["exec"]["command"])]
            return subprocess.run(command, env=self.env, capture_output=True).returncode == 0
        try:
            self.get(probe["httpGet"]["path"])
        except HTTPError as refusal:
            refusal.close()
            return False
        except OSError:
            return False
        return True

    def get(self, path, **headers):
        with urlopen(Request(f"http://127.0.0.1:{self.port}{path}", headers=headers)) as answer:
            return answer.read().decode()

    def _here(self, text):
        text = re.sub("|".join(map(re.escape, self._moved)), lambda m: self._moved[m[0]], text)
        return re.sub(r"\$\((\w+)\)", lambda m: self.env[m[1]], text)


@pytest.mark.gitea
def test_the_rendered_containers_make_a_cluster_whose_worker_outlives_redis(tmp_path):
    require(REDIS_SERVER, "redis-server is not installed")
    short_lease = {"name": "MOOT_LEASE_SECONDS", "value": "1"}
    objects = render(
        {
            "config": CONFIG.format(port=free_port()),
            "worker": {"keysSecret": "providers", "env": [short_lease]},
            "server": {"keysSecret": "forge"},
        }
    )
    password = base64.b64decode(objects.pop(("Secret", "moot-redis"))["data"]["password"]).decode()
    assert password not in json.dumps(list(objects.values()))
    secrets = {
        "moot-redis": {"password": password},
        "providers": {"OPENAI_API_KEY": "dummy-provider-key"},
        "forge": {"FORGE_TOKEN": "dummy-forge-token", "FORGE_SECRET": "dummy-webhook-secret"},
    }
    ports = {port: free_port() for port in (6379, 8700, 8701)}
    redis, server, worker = (
        Container(role, objects, secrets, ports, tmp_path) for role in ("redis", "server", "worker")
    )
    with ExitStack() as stack:
        store, _, working = (each.start(stack) for each in (redis, server, worker))
        token = run_moot("token", "create", "ann", "--admin", env=server.env).stdout.strip()
        status = json.loads(server.get("/api/v1/status", Authorization=f"Bearer {token}"))
        offers = {offer["name"]: offer for offer in status["workers"][0]["offers"]}
        assert (offers["gpt"]["problem"], offers["gpt"]["sandbox"]) == ("", "landlock")
        # The autoscaler's query has no answer unless an idle cluster has these series too.
        metrics = server.get("/metrics", Authorization=f"Bearer {token}")
        assert 'moot_steps_waiting{agent="gpt"} 0' in metrics
        assert 'moot_steps_running{agent="gpt"} 0' in metrics

        store.kill()
        until(lambda: not worker.passes("readinessProbe"))
        assert worker.passes("livenessProbe")
        working.terminate()
        assert working.wait() == 0


def test_a_worker_whose_heartbeat_stopped_is_not_alive(monkeypatch):
    pulse = probes.Pulse()
    pulse.tried()
    assert not pulse.why_dead()
    later = time.monotonic() + probes.STUCK_SECONDS + 1
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert pulse.why_dead() == "its heartbeat has stopped"
