"""Requests made up from our two schemas and the pages' forms. None may be a real server's fault."""

import json
import secrets
from html.parser import HTMLParser

import graphql
import httpx
import pytest
import schemathesis
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode

from tests.fuzz.mutating import FIGURES, NUMBERS, TEXTS, TIMES, mutants, seeded
from tests.fuzz.worlds import WORLDS
from tests.support.builders import deployment, node, pod, priority_class, resource
from tests.support.networks import link
from tests.support.service import Service, until

pytestmark = pytest.mark.tools

CLUSTER = "/api/v1/clusters/fuzz/"
PAGES = "/clusters/fuzz/"
LINK = link("n1", "a")
HEADROOM = {"workloads": [{"kind": "Deployment", "name": "web"}], "limit": 20}
BODIES = {
    "config": WORLDS["config"]["config"],
    "nodes": node("n2"),
    "pods": pod("waiting", cpu="9"),
    "priority-classes": priority_class("high", 1000),
    "topology-links": LINK,
    "objects": deployment("web", 2),
    "imports": node("n3"),
    "restores": {"revision": 1},
    "again": {"mode": "add"},
    "headroom": HEADROOM,
    **{each["question"]: each["request"] for each in WORLDS.values() if each["question"] != "what-if"},
    "what-if": WORLDS["scenario"]["request"] | {"manifests": [pod("trial")]},
}
"""Valid bodies, by a word of the route. The schema calls a manifest any object, which gets nowhere."""


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """It is allowed no extender, so no generated address is ever called."""
    with Service(tmp_path_factory.mktemp("fuzz"), STOWAGE_ALLOWED_EXTENDERS="") as started:
        yield started
    assert "Traceback" not in started.output()


def furnish(service):
    """Makes the cluster anew, with a row behind every route. Returns path parameters, by route word."""
    client = service.client
    client.delete(CLUSTER)
    base = [node("n1", zone="a"), LINK, priority_class("high", 1000), deployment("web", 2), BODIES["pods"]]
    sandbox = service.cluster("fuzz", *base, resource("v1", "Namespace", "shop"))
    until(lambda: sandbox.count("bound") == 2)
    sandbox.apply(
        pod("urgent", cpu="3", priorityClassName="high", terminationGracePeriodSeconds=0), node("n2", cpu="1")
    )
    client.put(f"{CLUSTER}headroom/web/", json=HEADROOM).raise_for_status()
    client.post(f"{CLUSTER}analyses/rebalance/", json={"goal": "empty"}).raise_for_status()
    user = client.post("/api/v1/users/", json={"username": secrets.token_hex(4), "role": "viewer"}).json()
    token = client.post("/api/v1/tokens/", json={"name": "spare", "user": user["username"]}).json()
    preview = client.post(f"{CLUSTER}imports/", json=BODIES["imports"]).json()
    numbered = ("preemptions", "attempts", "events", "analyses")
    return {
        **{word: {"id": until(lambda word=word: sandbox.rows(word))[0]["id"]} for word in numbered},
        **{word: {"namespace": "default", "name": "waiting"} for word in ("pods", "queue")},
        "nodes": {"name": "n1"},
        "previews": {"id": preview["id"]},
        "priority-classes": {"name": "high"},
        "topology-links": {"name": "n1-a"},
        "headroom": {"name": "web"},
        "objects": {"kind": "Deployment", "namespace": "default", "name": "web"},
        "users": {"username": user["username"]},
        "tokens": {"id": token["id"]},
    }


def address(path, real):
    values = {"cluster": "fuzz"}
    for word in path.split("/"):
        values |= real.get(word, {})
    if "{kind}/{name}" in path:
        values |= {"kind": "Namespace", "name": "shop"}
    return path.format(**values)


def operations(schema):
    return [each.ok() for each in schema.get_all_operations()]


def run(strategy, send, examples):
    """Shrinking would replay requests against a server that they have changed."""
    settings(seeded(examples), phases=[Phase.generate])(given(strategy)(lambda value: send(value)))()


def cases(operation):
    return operation.as_strategy() | operation.as_strategy(generation_mode=GenerationMode.NEGATIVE)


def exercise(service, operation, real):
    """The statuses that it gave."""
    statuses, path = set(), address(operation.path, real)
    body = next((BODIES[word] for word in reversed(operation.path.split("/")) if word in BODIES), None)

    def send(to=path, **options):
        response = service.client.request(operation.method, to, **options)
        assert response.status_code < 500, service.output()[-3000:]
        statuses.add(response.status_code)

    def send_case(case):
        request = case.as_transport_kwargs(base_url=service.url)
        content = json.dumps(request["json"]) if "json" in request else request.get("data")
        send(params=request["params"], content=content if isinstance(content, str | bytes) else None)
        if operation.method == "get":
            send(request["url"].removeprefix(service.url))

    send(json=body or {})
    run(cases(operation), send_case, 8)
    if body and operation.body:
        run(mutants(body), lambda document: send(content=json.dumps(document)), 8)
    return statuses


def test_no_request_made_from_the_openapi_document_is_a_server_fault(service):
    schema = schemathesis.openapi.from_dict(service.client.get("/api/schema/?format=json").json())
    assert len(operations(schema)) > 80
    real = furnish(service)
    for operation in sorted(operations(schema), key=lambda each: each.method != "get"):
        subject = operation.path[: operation.path.rfind("}") + 1]
        if subject and service.client.get(address(f"{subject}/", real)).status_code == 404:
            real = furnish(service)
        statuses = exercise(service, operation, real)
        # Only a real cluster has a connection.
        assert statuses - {401, 404} or operation.path.endswith("/live/"), operation.label


class RealNames(graphql.Visitor):
    """Most look-ups get the name of something that is there, or no resolver behind them would run."""

    NAMES = {
        "cluster": "fuzz",
        "node": "n1",
        "pod": "waiting",
        "switch": "a",
        "link": "n1-a",
        "workload": "web",
    }
    OTHERS = {
        "source": '"n1"',
        "target": '"n2"',
        "kind": '"Deployment"',
        "first": "2",
        "after": "null",
        "revision": "null",
    }

    def __init__(self, random):
        super().__init__()
        self.random = random

    def enter_argument(self, argument, key, parent, path, ancestors):
        field, name = ancestors[-1].name.value, argument.name.value
        real = json.dumps(self.NAMES.get(field, "a")) if name == "name" else self.OTHERS.get(name)
        if real and (field == "cluster" or self.random.random() < 0.9):
            return graphql.ArgumentNode(name=argument.name, value=graphql.parse_value(real))
        return None


def test_no_query_made_from_the_graphql_schema_is_a_server_fault(service):
    furnish(service)
    described = service.client.post("/graphql/", json={"query": graphql.get_introspection_query()})
    schema, answered = schemathesis.graphql.from_dict(described.json()["data"]), []
    schemathesis.graphql.scalar(
        "JSON", st.sampled_from(["{}", "[]", "1", '""', "{changes: [{}]}"]).map(graphql.parse_value)
    )

    def send(generated):
        case, random = generated
        query = graphql.print_ast(graphql.visit(graphql.parse(case.body), RealNames(random)))
        response = service.client.post("/graphql/", content=json.dumps({"query": query}))
        codes = [each["extensions"]["code"] for each in response.json().get("errors", [])]
        assert response.status_code < 500, service.output()[-3000:]
        assert "INTERNAL" not in codes, service.output()[-3000:]
        answered.append(not codes)

    for operation in operations(schema):
        run(st.tuples(operation.as_strategy(), st.randoms()), send, 60)
    assert sum(answered) > 10


class Forms(HTMLParser):
    """The forms of a page, and its links as forms, each as a method, an address and its fields."""

    def __init__(self, response):
        super().__init__()
        self.url, self.found, self.fields, self.select = response.url, [], {}, ""
        self.feed(response.text)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        if tag in ("a", "form"):
            url = self.url.join(attributes.get("href") or attributes.get("action") or "")
            fields = dict(url.params)
            self.fields = fields if tag == "form" else self.fields
            if url.netloc == self.url.netloc and url.path.startswith(PAGES):
                self.found.append((attributes.get("method", "get").upper(), url.path, fields))
        elif tag == "option":
            self.fields[self.select] = self.fields.get(self.select) or attributes.get("value") or ""
        elif tag in ("input", "select", "textarea", "button") and (name := attributes.get("name")):
            self.select = name
            self.fields.setdefault(name, attributes.get("value") or "")


def forms(client):
    """One of each shape, from the pages that links lead to."""
    found, to_visit = {}, [PAGES]
    for path in to_visit:
        for method, target, fields in Forms(client.get(path, follow_redirects=True).raise_for_status()).found:
            found[method, target, *fields] = (method, target, fields)
            to_visit += [target] if method == "GET" and target not in to_visit and len(to_visit) < 60 else []
    return list(found.values())


def test_no_value_in_a_pages_form_or_address_is_a_server_fault(service):
    furnish(service)
    user = service.client.post("/api/v1/users/", json={"username": "pages", "role": "operator"}).json()
    token = service.client.post("/api/v1/tokens/", json={"name": "pages", "user": user["username"]}).json()
    headers = {"Authorization": f"Bearer {token['token']}", "Accept": "text/html"}
    odd = [str(each).encode(errors="replace").decode() for each in (*NUMBERS, *FIGURES, *TEXTS, *TIMES, "n1")]
    with httpx.Client(base_url=service.url, headers=headers, timeout=120, trust_env=False) as client:
        targets = [(*form, name) for form in forms(client) for name in form[2]]
        assert len(targets) > 50

        def send(generated):
            (method, path, fields, name), value = generated
            place = "params" if method == "GET" else "data"
            response = client.request(method, path, **{place: fields | {name: value}})
            assert response.status_code < 500, service.output()[-3000:]
            if not service.client.get(f"{CLUSTER}nodes/n1/").is_success:
                furnish(service)

        run(st.tuples(st.sampled_from(targets), st.sampled_from(odd)), send, 200)
