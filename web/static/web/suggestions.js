// Fills an input's datalist as one types. Its `list` names the source, and its form's data-suggestions the address.

import { fetchJson, html } from "./dom.js";

const PAUSE_MS = 120;
let timer;
let asking;

async function suggest(input, address) {
  const [list, typed] = [input.getAttribute("list"), input.value];
  asking?.abort();
  asking = new AbortController();
  // Suggestions are a convenience: if they fail, the field still works.
  const found = await fetchJson(`${address}?${new URLSearchParams({ list, q: typed })}`, asking.signal).catch(() => null);
  if (!found) return;
  // The browser hides an option unless its value or label holds the text, as with `deploy/web`.
  const label = (value) => !value.toLowerCase().includes(typed.toLowerCase()) && `${value} (${typed})`;
  const options = found.values.map((value) => html("option", { value, label: label(value) }));
  if (found.more) options.push(html("option", { value: `${typed} `, label: `${found.more.toLocaleString("en")} more: keep typing` }));
  (document.getElementById(list) ?? document.body.appendChild(html("datalist", { id: list }))).replaceChildren(...options);
}

for (const type of ["focusin", "input"]) {
  document.addEventListener(type, ({ target }) => {
    const address = target.matches?.("input[list]") && target.form?.dataset.suggestions;
    if (!address) return;
    clearTimeout(timer);
    timer = setTimeout(suggest, type === "input" ? PAUSE_MS : 0, target, address);
  });
}
