// The GraphQL page: two editors, the answer and the schema. The address holds the query.

import { html, remember } from "../dom.js";
import { browseSchema } from "./schema.js";

const [page, cluster, example, run, query, variables, status, errors, answer] =
  ["explorer", "cluster", "example", "run", "query", "variables", "status", "errors", "answer"]
    .map((id) => document.getElementById(id));

const JSON_TOKEN = /("(?:[^"\\]|\\.)*":?|-?\d[\d.e+-]*|true|false|null)/;
const MAX_COLOURED = 200_000;
let latest = 0;

async function ask(body) {
  const response = await fetch(location.pathname, {
    method: "POST",
    headers: { "Content-Type": "application/json", "X-CSRFToken": page.dataset.csrfToken },
    body: JSON.stringify(body),
  });
  const reply = await response.json().catch(() => ({}));
  if (reply.data === undefined && !reply.errors) throw new Error(reply.detail ?? `The server answered ${response.status}.`);
  return reply;
}

function givenVariables() {
  try {
    return JSON.parse(variables.value.trim() || "{}");
  } catch (error) {
    throw new Error(`The variables are not JSON: ${error.message}`);
  }
}

async function runQuery() {
  const [turn, started] = [++latest, performance.now()];
  status.textContent = "Running…";
  history.replaceState(null, "", `#${new URLSearchParams({ query: query.value, variables: variables.value })}`);
  let reply;
  try {
    reply = await ask({ query: query.value, variables: givenVariables() });
  } catch (error) {
    reply = { errors: [{ message: error.message }] };
  }
  if (turn !== latest) return;
  status.textContent = `${reply.data ? "Answered" : "Failed"} in ${Math.round(performance.now() - started)} ms`;
  errors.replaceChildren(...(reply.errors ?? []).map(notice));
  answer.replaceChildren(reply.data ? coloured(JSON.stringify(reply.data, null, 2)) : "");
}

function notice({ message, locations: [place] = [] }) {
  const jump = place && html("button", { type: "button", class: "link" }, `Line ${place.line}`);
  if (jump) jump.onclick = () => selectLine(place.line);
  return html("p", { class: "notice bad" }, `${message} `, jump);
}

function selectLine(number) {
  const lines = query.value.split("\n");
  const end = lines.slice(0, number).join("\n").length;
  query.focus();
  query.setSelectionRange(end - (lines[number - 1] ?? "").length, end);
}

function coloured(text) {
  if (text.length > MAX_COLOURED) return text;
  const kind = (token) => (token.endsWith(":") ? "key" : token.startsWith('"') ? "text" : "literal");
  const parts = new DocumentFragment();
  text.split(JSON_TOKEN).forEach((part, index) => parts.append(index % 2 ? html("span", { class: kind(part) }, part) : part));
  return parts;
}

/** Values that make the examples work on the chosen cluster. */
async function exampleVariables(text) {
  const values = { cluster: cluster.value };
  if (!text.includes("$source")) return values;
  const nodes = "query ($cluster: String!) { cluster(name: $cluster) { nodes { results { name } } } }";
  const reply = await ask({ query: nodes, variables: values }).catch(() => ({}));
  const names = reply.data?.cluster?.nodes.results.map((node) => node.name) ?? [];
  return { ...values, source: names[0] ?? "", ...(text.includes("$target") && { target: names.at(-1) ?? "" }) };
}

async function showExample() {
  const text = example.value;
  const values = await exampleVariables(text);
  if (text !== example.value) return;
  [query.value, variables.value] = [text, JSON.stringify(values, null, 2)];
  if (cluster.value) await runQuery();
  else status.textContent = "There is no cluster yet";
}

function changeCluster() {
  remember({ cluster: cluster.value });
  if (query.value === example.value) return showExample();
  try {
    variables.value = JSON.stringify({ ...givenVariables(), cluster: cluster.value }, null, 2);
  } catch {
    // Running it reports the fault in the variables.
  }
  return runQuery();
}

function onKey(event) {
  if (event.key !== "Enter") return;
  if (event.ctrlKey || event.metaKey) {
    event.preventDefault();
    runQuery();
  } else if (event.target instanceof HTMLTextAreaElement) {
    const line = event.target.value.slice(0, event.target.selectionStart).split("\n").at(-1);
    // Unlike setRangeText, this can be undone.
    if (document.execCommand("insertText", false, `\n${line.match(/^ */)[0]}${line.endsWith("{") ? "  " : ""}`)) event.preventDefault();
  }
}

async function start() {
  const text = await (await fetch(page.dataset.examples)).text();
  for (const [, title, body] of text.matchAll(/^# (.*)\n([^#]*)/gm)) example.append(new Option(title, body.trim()));
  const shared = new URLSearchParams(location.hash.slice(1));
  if (!shared.has("query")) return showExample();
  [query.value, variables.value] = [shared.get("query"), shared.get("variables") ?? ""];
  example.value = query.value;
  cluster.value = /"cluster":\s*"([^"]*)"/.exec(variables.value)?.[1] ?? cluster.value;
  status.textContent = "Not run yet";
}

run.onclick = runQuery;
example.onchange = showExample;
cluster.onchange = changeCluster;
page.onkeydown = onKey;
browseSchema(ask, document.getElementById("schema"), document.getElementById("search"));
start();
