import base64

import pytest
from django.db import OperationalError
from django.test import Client
from graphql import get_introspection_query

from api.graphql import limits
from tests.api.graphql.asking import Asker, in_cluster
from tests.support.callers import Caller, user

NAMES = "{ clusters { results { name } } }"


def cursor(text):
    return base64.urlsafe_b64encode(text.encode()).decode()


NUL_CURSOR = cursor('["clusters","\\u0000"]')


def test_bad_input_is_named_and_never_a_server_fault(site, ask):
    count = "{ totalCount }"
    cases = [
        ('node(name: "n9") { name }', "NOT_FOUND", "no node 'n9'"),
        ('node(name: "a\\u0000") { name }', "NOT_FOUND", "no node"),
        ('domain(name: "zone") { name }', "NOT_FOUND", "no domain"),
        ('link(name: "zz") { name }', "NOT_FOUND", "no link"),
        ('pod(name: "db", namespace: "ops") { name }', "NOT_FOUND", "ops/db"),
        ('path(source: "n1", target: "a") { assumed }', "NOT_FOUND", "no node 'a'"),
        (f'cutOff(switches: ["n1"]) {{ pods {count} }}', "NOT_FOUND", "no switch 'n1'"),
        ('workload(kind: "Pod", name: "db") { name }', "BAD_INPUT", "Deployment"),
        (f'node(name: "n1") {{ nodesWithin(latency: "5") {count} }}', "BAD_INPUT", "with its unit"),
        (f'node(name: "n1") {{ nodesWithin(latency: "{"9" * 30}s") {count} }}', "BAD_INPUT", "too long"),
        (f'pods(filter: {{labels: "a in (b)"}}) {count}', "BAD_INPUT", "app=web"),
        (f'preemptions(filter: {{node: "\\u0000"}}) {count}', "BAD_INPUT", "Null characters"),
        (f'preemptions(filter: {{since: "0001-01-01T00:00:00+10:00"}}) {count}', "BAD_INPUT", "since"),
        (f'preemptions(filter: {{since: "soon"}}) {count}', "BAD_QUERY", "soon"),
        *((f"pods(first: {size}) {count}", "BAD_INPUT", "0 to 1000") for size in (-1, 1001, 10**30)),
        (f"pods(filter: {{minPriority: {'9' * 5000}}}) {count}", "BAD_INPUT", "40 digits"),
        *(
            (f'pods(after: "{text}") {count}', "BAD_INPUT", "not a cursor")
            for text in ("", "é", "abc", cursor('["nodes","n1"]'), cursor('["pods",7]'), cursor("[" * 9999))
        ),
        (
            f'preemptions(after: "{cursor(f"""["preemptions",{2**63}]""")}") {count}',
            "BAD_INPUT",
            "not a cursor",
        ),
        ("whatIf { ok }", "BAD_INPUT", "manifests"),
        ("whatIf(manifests: 7) { ok }", "BAD_INPUT", "manifests"),
        ('whatIf(manifests: "a: [") { ok }', "BAD_INPUT", "manifests"),
        (
            'whatIf(manifests: [{apiVersion: "v1", kind: "Pod", spec: {priority: 1e999}}]) { ok }',
            "BAD_INPUT",
            "",
        ),
        ('whatIf(scenario: {changes: [{drain: {node: "n9"}}]}) { ok }', "BAD_INPUT", "n9"),
        ("whatIf(manifests: [], config: [1]) { ok }", "BAD_INPUT", "config"),
        ("nodez { name }", "BAD_QUERY", "Did you mean"),
        ("...missing", "BAD_QUERY", "Unknown fragment"),
        ("nodes {", "BAD_QUERY", "Syntax Error"),
    ]
    for fields, code, words in cases:
        status, found, message = ask.error(in_cluster(fields))
        assert (found, status in (200, 400), words in message) == (code, True, True), (
            fields[:80],
            message[:200],
        )


@pytest.mark.parametrize(
    ("query", "variables", "expected"),
    [
        (in_cluster("name", "gone"), {}, (200, "NOT_FOUND")),
        (in_cluster("name", "a\\u0000"), {}, (200, "BAD_INPUT")),
        ('{ clusters(search: "\\u0000") { totalCount } }', {}, (200, "BAD_INPUT")),
        (
            f'{{ clusters(after: "{NUL_CURSOR}") {{ totalCount }} }}',
            {},
            (200, "BAD_INPUT"),
        ),
        ("query ($n: Int!) { clusters(first: $n) { totalCount } }", {"n": 10**6}, (400, "BAD_INPUT")),
        ("query ($n: Int!) { clusters(first: $n) { totalCount } }", {"n": "many"}, (400, "BAD_QUERY")),
        ("query ($n: Int = 5000) { clusters(first: $n) { totalCount } }", {}, (400, "BAD_INPUT")),
        ("mutation { clusters }", {}, (400, "BAD_QUERY")),
        ("fragment F on Query { __typename }", {}, (400, "BAD_QUERY")),
        ("{ ...F } fragment F on Query { ...F }", {}, (400, "BAD_QUERY")),
        ("{ a " * 3000, {}, (400, "BAD_QUERY")),
    ],
    ids=range(11),
)
def test_a_bad_request_has_its_status_and_code(ask, query, variables, expected):
    assert ask.error(query, **variables)[:2] == expected


@pytest.mark.parametrize(
    "body", ["", "[1]", "{", {"query": 5}, {"query": NAMES, "variables": 1}, {"querry": NAMES}]
)
def test_a_body_that_is_no_graphql_request_gets_a_problem_document(ask, body):
    assert Caller(ask.client, "/").post("graphql/", body, 400)["detail"]


def doubling(start, kind):
    fragments = (f"fragment F{n} on {kind} {{ ...F{n + 1} ...F{n + 1} }}" for n in range(14))
    return f"{start} {' '.join(fragments)} fragment F14 on {kind} {{ __typename }}"


def nested(*pages):
    return in_cluster("".join(f"{each} {{ results {{ " for each in pages) + "name" + " } }" * len(pages))


@pytest.mark.parametrize(
    ("query", "words"),
    [
        (in_cluster('domain(name: "a") { ' + "parent { " * 13 + "name" + " }" * 14), "15 fields deep"),
        (in_cluster(" ".join(f"a{number}: name" for number in range(31))), "30 aliases"),
        (in_cluster("name " * 400), "400 fields"),
        (doubling("{ ...F0 }", "Query"), "too many fields"),
        (doubling("{ __schema { ...F0 } }", "__Schema"), "too many fields"),
        (doubling("{ __typename } fragment Unused on Query { __schema { ...F0 } }", "__Schema"), "too many"),
        (nested("nodes(first: 1000)", "pods(first: 1000)", "holds(first: 2)"), "cost is 6,002,002"),
        (nested("domains", "children", "nodes", "pods"), "smaller `first`"),
        (in_cluster(" ".join(f"a{number}: whatIf {{ ok }}" for number in range(5))), "cost"),
    ],
    ids=range(9),
)
def test_too_much_is_refused_before_any_cluster_is_read(ask, query, words):
    status, code, message = ask.error(query)
    assert (status, code) == (400, "TOO_COMPLEX")
    assert words in message


@pytest.mark.parametrize(
    ("limit", "value", "words"), [("MAX_VALUES", 5, "5 values"), ("MAX_SECONDS", -1, "seconds")]
)
def test_a_query_that_outgrows_its_budget_is_stopped(site, ask, monkeypatch, limit, value, words):
    monkeypatch.setattr(limits, limit, value)
    status, code, message = ask.error(nested("nodes"))
    assert (status, code) == (400, "TOO_COMPLEX")
    assert words in message


def test_tools_can_read_the_whole_schema(ask):
    types = ask.data(get_introspection_query(True, True, True, True, True))["__schema"]["types"]
    assert {"Cluster", "Long", "Switch"} <= {each["name"] for each in types}


def failing(error):
    def fail(*_):
        raise error

    return fail


def test_a_fault_in_the_server_is_logged_and_not_shown(ask, monkeypatch, caplog):
    monkeypatch.setattr("api.queries.cluster_named", failing(KeyError("the inside")))
    response = ask.post(in_cluster("name"))
    assert response.json()["errors"][0]["extensions"] == {"code": "INTERNAL"}
    assert "the inside" not in response.text
    assert "the inside" in caplog.text


def test_a_database_outage_is_a_503(ask, monkeypatch):
    monkeypatch.setattr("api.queries.cluster_named", failing(OperationalError("down")))
    ask.client.raise_request_exception = False
    assert ask.post(in_cluster("name")).status_code == 503


def test_what_ifs_count_against_the_allowance_of_questions(site, ask, monkeypatch, settings):
    monkeypatch.setattr("api.allowance._repaid_at", {})
    settings.QUESTIONS_PER_MINUTE = 1
    question = 'whatIf(scenario: {changes: [{fail: {node: "n4"}}]}) { ok }'
    assert ask(question) == {"whatIf": {"ok": True}}
    assert ask.error(in_cluster(question))[1] == "TOO_MANY"


def test_nobody_may_ask_unsigned_and_a_session_needs_the_csrf_token(db):
    client = Client(enforce_csrf_checks=True)
    assert Asker(client).post("{ __schema { types { name } } }").status_code == 401
    client.force_login(user("viewer"))
    assert client.get("/graphql/").status_code == 200
    assert Asker(client).post(NAMES).status_code == 403
    client.defaults["HTTP_X_CSRFTOKEN"] = client.cookies["stowage_csrf"].value
    assert Asker(client).data(NAMES) == {"clusters": {"results": []}}
