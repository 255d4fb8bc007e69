import pytest

from tests.support.builders import node

pytestmark = pytest.mark.tools


def test_the_explorer_runs_its_examples_browses_the_schema_and_points_at_mistakes(page, service, check):
    from playwright.sync_api import expect

    service.cluster("z-last", node("only", zone="far-away"))
    page.goto(f"{service.url}/graphql/?cluster=z-last")
    answer, schema = page.locator("#answer"), page.locator("#schema")
    expect(answer).to_contain_text("far-away")
    page.get_by_label("Cluster").select_option("demo")
    page.wait_for_url("**/graphql/?cluster=demo#*")
    for example, words in [
        ("The path between two nodes", '"hops"'),
        ("What if a node is drained?", '"placements"'),
        ("Gangs, quota and GPUs", "PodGroup lab/pretrain"),
    ]:
        page.get_by_label("Example").select_option(label=example)
        expect(answer).to_contain_text(words)
    check(page)

    schema.get_by_role("button", name="Path", exact=True).click()
    expect(schema).to_contain_text("latencyMicros")
    page.get_by_label("Find a type or field").fill("utilis")
    expect(schema).to_contain_text("Link.utilisation")

    mistake = '{\n  cluster(name: "<b>gone</b>") { name }\n}'
    page.locator("#query").fill(mistake)
    page.locator("#query").press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("There is no cluster <b>gone</b>. Line 2")
    check(page)

    page.reload()
    expect(page.locator("#query")).to_have_value(mistake)
