"""What every question gets from the registry. A new question is tested here by its `example`."""

import json

import jsonschema
import pytest
from graphql import get_named_type, is_object_type
from strawberry.utils.str_converters import to_camel_case

from api import questions
from api.graphql.schema import schema
from scheduler_core.objects.errors import InputError
from scheduler_core.planning import registry
from scheduler_core.planning.question import encode, from_json, read_request, to_json
from scheduler_core.store.models import Analysis, Cluster
from tasks.analyses import jobs, running
from tasks.analyses.questions import read
from tests.api.graphql.asking import Asker, in_cluster
from tests.support.builders import deployment, node, pod, priority_class
from tests.support.callers import new_cluster, user, with_token

pytestmark = pytest.mark.usefixtures("no_progress_reports")
every_question = pytest.mark.parametrize("question", registry.questions(), ids=registry.names())

OLD_CONFIG = {"apiVersion": "kubescheduler.config.k8s.io/v1beta3", "kind": "KubeSchedulerConfiguration"}


@pytest.fixture
def prod(drain):
    """It has the demo's Deployment shop/web and its node-a1, which the examples name."""
    shop = deployment("web", 3)
    shop["metadata"]["namespace"] = "shop"
    cluster = new_cluster("prod", node("node-a1", zone="x"), node("b", zone="y"), shop, pod("huge", cpu="99"))
    drain()
    return cluster


def as_job(caller, question, body):
    job = caller.post(f"analyses/{question.name}/", body, 202)
    running.run_next()
    return caller.get(f"analyses/{job['id']}/")


def check_against(openapi_schema, value):
    """Also fails on a field that the schema does not have."""

    def strict(part):
        if not isinstance(part, dict):
            return list(map(strict, part)) if isinstance(part, list) else part
        own = {key: strict(each) for key, each in part.items()}
        own |= {"additionalProperties": False} if "title" in part and "properties" in part else {}
        return {"anyOf": [own, {"type": "null"}]} if part.get("nullable") is True else own

    jsonschema.validate(value, strict(openapi_schema))


def every_field(kind):
    inner = {name: get_named_type(each.type) for name, each in kind.fields.items()}
    return " ".join(
        f"{name} {{ {every_field(each)} }}" if is_object_type(each) else name for name, each in inner.items()
    )


def in_graphql(question):
    """The query for all of a question's result."""
    name = to_camel_case(f"ask_{question.name.replace('-', '_')}")
    kind = get_named_type(schema._schema.get_type("Cluster").fields[name].type)
    documents = {each.json_name for each in question.fields if each.kind in ("manifests", "document")}
    given = ", ".join(
        f"{key}: {json.dumps(json.dumps(value) if key in documents else value)}"
        for key, value in question.example.items()
    )
    return f"result: {name}({given}) {{ {every_field(kind)} }}"


@every_question
def test_each_field_is_described(question):
    assert question.help
    assert [each.name for each in question.fields if not each.help] == []
    flags = [flag for field in question.fields for each in field.inputs for flag in each.flags]
    assert len(flags) == len(set(flags))


@every_question
def test_a_request_reads_back_from_its_json_and_refuses_an_unknown_field(question):
    request = read_request(question.request, question.example)
    assert from_json(question.request, encode(request)) == request
    assert read_request(question.request, to_json(request)) == request
    assert request.in_words()
    with pytest.raises(InputError, match="unknown field `confg`; did you mean config"):
        read_request(question.request, question.example | {"confg": {}})


@every_question
def test_a_job_and_a_shared_result_hold_the_answer_that_is_given_at_once(question, prod):
    cluster, document = Cluster.objects.get(), question.example | {"config": OLD_CONFIG, "warnings": ["mine"]}
    request = read(cluster, question, document)
    at_once = questions.ask(user("viewer"), cluster, question, request)
    assert at_once.revision == cluster.revision > 0
    assert {"mine", "kubescheduler.config.k8s.io/v1beta3 is read as kubescheduler.config.k8s.io/v1"} <= set(
        at_once.warnings
    )
    assert from_json(question.result, b"".join(at_once.json_chunks())) == at_once

    job = Analysis.objects.get(pk=as_job(prod, question, document)["id"])
    assert (jobs.request_of(job), jobs.result_of(job)) == (request, at_once.for_saving(brief=False))
    shared = questions.ask_and_save(user("viewer"), cluster, question, request)
    assert (jobs.request_of(shared), jobs.result_of(shared)) == (request, at_once.for_saving(brief=True))


@every_question
def test_the_rest_schema_has_every_field_of_the_request_and_the_result(question, prod):
    openapi = prod.client.get("/api/schema/?format=json").json()
    route = openapi["paths"][f"/api/v1/clusters/{{cluster}}/analyses/{question.name}/"]["post"]
    job = as_job(prod, question, question.example)
    check_against(route["requestBody"]["content"]["application/json"]["schema"], job["request"])
    results = openapi["components"]["schemas"]["AnalysisDetail"]["properties"]["result"]["anyOf"]
    check_against(results[registry.names().index(question.name)], job["result"])


@every_question
def test_graphql_answers_with_every_field(question, prod):
    found = Asker(with_token("viewer"))(in_graphql(question))["result"]
    expected = as_job(prod, question, question.example)["result"]
    assert found.keys() == set(map(to_camel_case, expected.keys() - {"saved_details"}))
    for name, value in expected.items():
        shown = found.get(to_camel_case(name))
        if isinstance(shown, dict) and "totalCount" in shown:
            assert shown["totalCount"] == len(value)
        elif isinstance(value, int | float | str) or name == "warnings":
            assert shown == value


@every_question
def test_graphql_limits_the_cost_the_rate_and_the_time(question, prod, monkeypatch, settings):
    ask = Asker(with_token("viewer"))
    field = in_graphql(question).partition(") {")[0] + ") { ok }"
    five = " ".join(f"a{number}{field}" for number in range(5))
    assert "cost" in ask.error(in_cluster(five))[2]

    monkeypatch.setattr("api.allowance._repaid_at", {})
    settings.QUESTIONS_PER_MINUTE, settings.WHAT_IF_SECONDS = 1, -1
    assert f"ask it as a job, at analyses/{question.name}/" in ask.error(in_cluster(field))[2]
    assert ask.error(in_cluster(field))[1] == "TOO_MANY"


def test_the_schemas_have_the_devices_preemptions_diagnoses_and_tables_of_an_answer(db):
    gpu = node("g")
    gpu["status"]["allocatable"]["nvidia.com/gpu"] = "1"
    prod = new_cluster("prod", gpu, priority_class("high", 9), pod("low", cpu="3", nodeName="g"))
    shared = pod("shared", cpu="100m")
    shared["metadata"]["annotations"] = {"gpu-fraction": "0.5"}
    pods = [pod("urgent", cpu="2", priorityClassName="high"), pod("huge", cpu="99"), shared]
    answer = prod.post("what-if/?explain=true&fixes=true", {"manifests": pods})
    assert {"devices", "preemption", "diagnosis", "fixes", "nodes"} <= {
        key for each in answer["placements"] for key in each
    }
    openapi = prod.client.get("/api/schema/?format=json").json()
    response = openapi["paths"]["/api/v1/clusters/{cluster}/what-if/"]["post"]["responses"]["200"]
    check_against(response["content"]["application/json"]["schema"], answer)
    diagnosis = openapi["components"]["schemas"]["Description"]["properties"]["diagnosis"]
    check_against(diagnosis, prod.get("pods/default/low/describe/")["diagnosis"])


def test_a_what_if_job_explains_up_to_a_limit(prod, monkeypatch):
    monkeypatch.setattr(jobs, "MAX_VERDICTS", 4)
    question = registry.get("what-if")
    job = as_job(prod, question, {"manifests": [deployment("api", 2)], "explain": True})
    assert [sorted(each["nodes"]) for each in job["result"]["placements"]] == [["b", "node-a1"]] * 2
    job = as_job(prod, question, {"manifests": [deployment("api", 3)], "explain": True})
    assert (job["state"], "explaining 3 pods on 2 nodes" in job["error"]) == ("failed", True)


def test_too_many_changes_are_refused_before_their_manifests_are_read():
    with pytest.raises(InputError, match="at most 10,000 entries"):
        read_request(registry.get("what-if").request, {"scenario": [{"apply": "no manifest"}] * 10_001})


def test_a_config_among_a_jobs_manifests_is_used(prod):
    job = as_job(prod, registry.get("capacity"), {"manifests": [pod("p"), OLD_CONFIG]})
    assert job["config"]["apiVersion"] == OLD_CONFIG["apiVersion"]
    assert any("is read as" in each for each in job["result"]["warnings"])
