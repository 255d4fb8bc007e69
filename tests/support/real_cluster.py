"""A real control plane with deploy/ applied, which audits requests and whose API server can restart."""

import json
import subprocess
from base64 import b64encode
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.oracle.controlplane import ControlPlane, binary_folder
from tests.support.builders import listing, resource

DEPLOY = Path(__file__).parents[2] / "deploy"
MIRROR, SCHEDULER = "stowage-mirror", "stowage-scheduler"


def user_of(account):
    return f"system:serviceaccount:stowage:{account}"


def custom_resource(group, version, kind, plural, scope="Namespaced"):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": scope,
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
    }
    return resource(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        f"{plural}.{group}",
        annotations={"api-approved.kubernetes.io": "unapproved, for tests"},
        spec=spec,
    )


class RealCluster(ControlPlane):
    def __init__(self, audited=True):
        self._audited = audited

    def __enter__(self):
        super().__enter__()
        try:
            self.api = self.client()
            self.deployment = self.kubectl("apply", "--warnings-as-errors", "-k", DEPLOY / "managed")
        except BaseException:
            self.__exit__()
            raise
        return self

    def kubectl(self, *arguments, given=None):
        flags = [f"--kubeconfig={self.folder / 'kubeconfig'}", f"--cache-dir={self.folder / 'cache'}"]
        command = [binary_folder() / "kubectl", *flags, *arguments]
        done = subprocess.run(command, input=given, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def create(self, *manifests):
        self.kubectl("create", "--validate=false", "-f", "-", given=json.dumps(listing(*manifests)))

    def token(self, account):
        path = f"/api/v1/namespaces/stowage/serviceaccounts/{account}/token"
        return self.client().call("POST", path, {"spec": {}})["status"]["token"]

    def kubeconfig(self, account, server=None, user=None):
        config = json.loads((self.folder / "kubeconfig").read_text())
        config["users"][0]["user"] = user or {"token": self.token(account)}
        if server:
            config["clusters"][0]["cluster"] = {"server": server}
        path = self.folder / f"{account}.kubeconfig"
        path.write_text(json.dumps(config))
        return str(path)

    def certificate(self, account):
        """A kubeconfig's user that proves the account's name by a client certificate."""
        request = self._openssl("req", "-new", "-key", "clients.key", "-subj", f"/CN={user_of(account)}")
        signed = self._openssl("x509", "-req", "-CA", "clients.crt", "-CAkey", "clients.key", given=request)
        data = {
            "client-certificate-data": signed,
            "client-key-data": (self.folder / "clients.key").read_bytes(),
        }
        return {name: b64encode(each).decode() for name, each in data.items()}

    @property
    def url(self):
        return f"https://127.0.0.1:{self._port}"

    def pods(self):
        items = self.api.call("GET", "/api/v1/namespaces/default/pods")["items"]
        return {each["metadata"]["name"]: each for each in items}

    def placements(self):
        return {
            name: each["spec"]["nodeName"] for name, each in self.pods().items() if "nodeName" in each["spec"]
        }

    def clear(self):
        self.api.text("DELETE", "/api/v1/namespaces/default/pods?gracePeriodSeconds=0")
        self.api.text("DELETE", "/api/v1/nodes")

    def requests_of(self, account):
        """From the API server's own audit log."""
        lines = (self.folder / "audit.log").read_text().splitlines(keepends=True)
        entries = (json.loads(line) for line in lines if line.endswith("\n"))
        return [each for each in entries if each["user"]["username"] == user_of(account)]

    @contextmanager
    def api_server_down(self):
        self._api_server.close()
        yield
        self._api_server.enter_context(super()._run("kube-apiserver", *self._flags))
        self._wait_until_ready()
        self.api = self.client()

    def _run(self, name, *flags):
        if name != "kube-apiserver":
            return super()._run(name, *flags)
        rule = {
            "level": "Metadata",
            "userGroups": ["system:serviceaccounts"],
            "omitStages": ["RequestReceived"],
        }
        policy = self.folder / "audit.json"
        policy.write_text(json.dumps({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [rule]}))
        audit = [f"--audit-policy-file={policy}", f"--audit-log-path={self.folder / 'audit.log'}"]
        self._openssl(
            "req", "-x509", "-nodes", "-subj", "/CN=ca", "-keyout", "clients.key", "-out", "clients.crt"
        )
        trust = f"--client-ca-file={self.folder / 'clients.crt'}"
        self._flags = [*flags, trust, *(audit if self._audited else ())]
        self._api_server = ExitStack()
        self._api_server.enter_context(super()._run(name, *self._flags))
        return self._api_server
