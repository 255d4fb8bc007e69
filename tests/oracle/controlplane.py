"""A real control plane on loopback: etcd, kube-apiserver, kube-scheduler and kube-controller-manager.

There is no kubelet, so nodes are only API objects.
The binaries come from the folder that KUBE_BIN names.
"""

import http.client
import json
import os
import secrets
import socket
import ssl
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

CONFIG_HEADER = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
BINARIES = ("etcd", "kube-apiserver", "kube-scheduler")


class MissingBinariesError(Exception):
    pass


class ApiError(Exception):
    def __init__(self, request, status, text):
        super().__init__(f"{request}: {status} {text[:600]}")
        self.status, self.text = status, text


def binary_folder(needed=BINARIES):
    folder = os.environ.get("KUBE_BIN", "")
    missing = [name for name in needed if not folder or not Path(folder, name).is_file()]
    if missing:
        raise MissingBinariesError(f"Set KUBE_BIN to a folder that holds {', '.join(missing)}.")
    return Path(folder)


@cache
def minor_version():
    """Of the binaries: 34 for Kubernetes 1.34.3."""
    said = subprocess.run([binary_folder() / "kube-scheduler", "--version"], capture_output=True, check=True)
    return int(said.stdout.split(b".")[1])


def free_port():
    with socket.socket() as sock:
        sock.bind(("127.0.0.1", 0))
        return sock.getsockname()[1]


def collection_path(obj):
    """Namespaced objects must name their namespace."""
    version, kind, namespace = obj["apiVersion"], obj["kind"].lower(), obj["metadata"].get("namespace")
    root = "/api/v1" if version == "v1" else f"/apis/{version}"
    plural = kind[:-1] + "ies" if kind.endswith("y") else kind + ("es" if kind.endswith("s") else "s")
    return f"{root}/namespaces/{namespace}/{plural}" if namespace else f"{root}/{plural}"


def object_path(obj):
    return f"{collection_path(obj)}/{obj['metadata']['name']}"


class Client:
    """One keep-alive connection to the API server. Use one per thread."""

    def __init__(self, port, token, ca_file):
        context = ssl.create_default_context(cafile=ca_file)
        self._connection = http.client.HTTPSConnection("127.0.0.1", port, context=context, timeout=120)
        self._token = token
        self._used_at = time.monotonic()

    def close(self):
        self._connection.close()

    def _request(self, method, path, body=None):
        # The API server drops a connection that is idle for 90 s. After `close`, a request opens another.
        if time.monotonic() - self._used_at > 30:
            self.close()
        self._used_at = time.monotonic()
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": content_type}
        self._connection.request(method, path, None if body is None else json.dumps(body), headers)
        response = self._connection.getresponse()
        if response.status >= 400:
            raise ApiError(f"{method} {path}", response.status, response.read().decode())
        return response

    def text(self, method, path, body=None):
        return self._request(method, path, body).read().decode()

    def watch(self, path, version, seconds):
        """The events of a collection after a resource version, for some seconds."""
        query = f"watch=true&allowWatchBookmarks=true&resourceVersion={version}&timeoutSeconds={seconds}"
        return map(json.loads, self._request("GET", f"{path}?{query}"))

    def call(self, method, path, body=None):
        answer = json.loads(self.text(method, path, body))
        answer.get("metadata", {}).pop("managedFields", None)
        return answer

    def get(self, obj):
        return self.call("GET", object_path(obj))

    def patch(self, obj, changes, subresource=""):
        return self.call("PATCH", object_path(obj) + subresource, changes)

    def create(self, obj):
        """Create an object with its status, terminating if it has a deletionTimestamp."""
        assigned = {"uid", "resourceVersion", "deletionTimestamp", "deletionGracePeriodSeconds"}
        metadata = {field: value for field, value in obj["metadata"].items() if field not in assigned}
        stored = self.call("POST", collection_path(obj), {**obj, "metadata": metadata})
        if "status" in obj and obj["kind"] not in ("Node", "Namespace"):
            stored = self.patch(obj, {"status": obj["status"]}, "/status")
        if "deletionTimestamp" in obj["metadata"]:
            stored = self.call("DELETE", object_path(obj) + "?gracePeriodSeconds=3600")
        return stored

    def remove(self, obj):
        """Make the object vanish at once, doing the part of the controllers that would hold it."""
        try:
            if obj["metadata"].get("finalizers"):
                self.patch(obj, {"metadata": {"finalizers": None}})
            left = self.call(
                "DELETE", object_path(obj) + "?gracePeriodSeconds=0&propagationPolicy=Background"
            )
            if obj["kind"] == "Namespace":
                self.call("PUT", object_path(obj) + "/finalize", {**left, "spec": {}})
        except ApiError as error:
            if error.status != 404:
                raise


class ControlPlane:
    """etcd and the API server, up for the length of a `with` block."""

    admission_plugins = ()
    """Enabled beside the API server's default ones."""

    feature_gates = {}
    """Set in every program. Where there are any, the alpha and beta APIs of devices are served too."""

    @classmethod
    def with_gates(cls, feature_gates):
        plane = cls()
        plane.feature_gates = feature_gates
        return plane

    def __enter__(self):
        binary_folder()
        self._token = secrets.token_hex(16)
        self._port = free_port()
        with ExitStack() as self._stack:
            self.folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="controlplane-")))
            self._start_api_server(self._start_etcd())
            self._wait_until_ready()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def client(self):
        client = Client(self._port, self._token, self.folder / "apiserver.crt")
        self._stack.callback(client.close)
        return client

    def log_path(self, name):
        return self.folder / f"{name}.log"

    def scheduler(self, config, *flags):
        """Run kube-scheduler for the length of a `with` block."""
        connection = {"kubeconfig": str(self.folder / "kubeconfig"), "qps": 20000, "burst": 20000}
        local = {"leaderElection": {"leaderElect": False}, "clientConnection": connection}
        path = self.folder / "scheduler.json"
        path.write_text(json.dumps(CONFIG_HEADER | config | local))
        return self._run("kube-scheduler", f"--config={path}", "--bind-address=127.0.0.1", *flags)

    def controller_manager(self, controllers, *flags):
        """Run these controllers of kube-controller-manager for the length of a `with` block."""
        local = [
            f"--kubeconfig={self.folder / 'kubeconfig'}",
            f"--flex-volume-plugin-dir={self.folder / 'flex'}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=2000",
            "--kube-api-burst=2000",
        ]
        return self._run("kube-controller-manager", f"--controllers={','.join(controllers)}", *local, *flags)

    def kubectl_command(self, *arguments):
        """A command line that reaches this control plane and no other."""
        local = [f"--kubeconfig={self.folder / 'kubeconfig'}", f"--cache-dir={self.folder / 'cache'}"]
        return [binary_folder(["kubectl"]) / "kubectl", *local, *arguments]

    @contextmanager
    def _run(self, name, *flags):
        if self.feature_gates and name != "etcd":
            gates = ",".join(f"{gate}={str(is_on).lower()}" for gate, is_on in self.feature_gates.items())
            flags = (*flags, f"--feature-gates={gates}")
        with self.log_path(name).open("wb") as log:
            process = subprocess.Popen([binary_folder([name]) / name, *flags], stdout=log, stderr=log)
        try:
            yield process
        finally:
            process.kill()
            process.wait()

    def _openssl(self, *arguments, given=None):
        command = ["openssl", *arguments]
        return subprocess.run(command, cwd=self.folder, input=given, capture_output=True, check=True).stdout

    def _start_etcd(self):
        url, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        flags = [
            f"--data-dir={self.folder / 'etcd'}",
            "--unsafe-no-fsync",
            f"--listen-client-urls={url}",
            f"--advertise-client-urls={url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        ]
        self._stack.enter_context(self._run("etcd", *flags))
        return url

    def _start_api_server(self, etcd_url):
        key, tokens = self.folder / "accounts.key", self.folder / "tokens.csv"
        self._openssl("genrsa", "-out", key, "2048")
        tokens.write_text(f"{self._token},admin,admin,system:masters\n")
        flags = [
            f"--etcd-servers={etcd_url}",
            f"--cert-dir={self.folder}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self._port}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            f"--token-auth-file={tokens}",
            "--authorization-mode=RBAC",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-account-issuer=https://127.0.0.1",
            f"--enable-admission-plugins={','.join(self.admission_plugins)}",
            # These three wait for controllers that do not run here.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection",
        ]
        if self.feature_gates:
            versions = ["v1alpha3", "v1beta1", *(["v1beta2"] if minor_version() >= 33 else [])]
            flags.append(f"--runtime-config={','.join(f'resource.k8s.io/{each}=true' for each in versions)}")
        self._stack.enter_context(self._run("kube-apiserver", *flags))
        server = {
            "server": f"https://127.0.0.1:{self._port}",
            "certificate-authority": str(self.folder / "apiserver.crt"),
        }
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "local",
            "clusters": [{"name": "local", "cluster": server}],
            "users": [{"name": "admin", "user": {"token": self._token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "admin"}}],
        }
        (self.folder / "kubeconfig").write_text(json.dumps(kubeconfig))

    def _wait_until_ready(self):
        deadline = time.monotonic() + 180
        while time.monotonic() < deadline:
            try:
                client = self.client()
                for path in ("/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system"):
                    client.text("GET", path)
                return
            except (OSError, ApiError):
                time.sleep(0.2)
        raise TimeoutError(self.log_path("kube-apiserver").read_text()[-2000:])
