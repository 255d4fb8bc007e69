import json
import re
from pathlib import Path

ROOT = Path(__file__).parents[3]


def test_the_manuals_examples_give_the_answers_shown(site, ask):
    manual = (ROOT / "docs/reference/graphql.md").read_text()
    examples = re.findall(r"```graphql\n(.*?)```\s+```json\n(.*?)```", manual, re.DOTALL)
    assert len(examples) == manual.count("```graphql") > 5
    for query, answer in examples:
        assert ask.data(query) == json.loads(answer)


def test_the_explorers_examples_run(site, ask):
    text = (ROOT / "web/static/web/explorer/examples.graphql").read_text()
    examples = re.split(r"^# .*\n", text, flags=re.MULTILINE)[1:]
    assert len(examples) > 5
    for query in examples:
        assert ask.data(query, cluster="prod", source="n1", target="n4")["cluster"]
