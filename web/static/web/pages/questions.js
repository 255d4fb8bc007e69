// Forms with rows that repeat, and with parts that depend on a choice. They also work without this.

import "../suggestions.js";

const SIZE = ["new_cpu", "new_memory", "new_gpus", "new_zone"];
const PLACES = { shown: ["target"], list: "places", placeholder: "Nodes, or a label as key=value" };
const NODE = { shown: ["target"], list: "nodes", placeholder: "A node" };
const HINTS = {
  "": { ...PLACES, placeholder: "" },
  drain: PLACES,
  fail: PLACES,
  cordon: NODE,
  uncordon: NODE,
  addNodes: { ...NODE, shown: ["target", "count"] },
  addSize: { shown: ["count", ...SIZE] },
  scale: { shown: ["target", "count"], list: "scalable", placeholder: "shop/web" },
  delete: { shown: ["target"], list: "deletable", placeholder: "pod/shop/db-0" },
  wait: { shown: [] },
};

function suitRow(select) {
  const { shown, list = "places", placeholder = "" } = HINTS[select.value];
  const row = select.closest(".fields");
  const target = row.querySelector("[name=target]");
  target.setAttribute("list", list);
  target.placeholder = placeholder;
  for (const input of row.querySelectorAll("input")) {
    const field = input.closest(".field");
    field.hidden = !shown.includes(input.name);
    if (field.hidden) input.value = "";
  }
}

function suitForm() {
  const by = document.querySelector("select[name=by]");
  const only = by?.form.elements.only;
  if (by?.value === "node" || by?.value === "zone") only.setAttribute("list", `${by.value}s`);
  else only?.removeAttribute("list");
  document.querySelectorAll("select[name=change]").forEach(suitRow);
  for (const part of document.querySelectorAll("[data-when]")) {
    const [name, values] = part.dataset.when.split("=");
    part.hidden = part.disabled = !values.split(" ").includes(part.form.elements[name].value);
  }
}

function clear(row) {
  for (const field of row.querySelectorAll("input, select")) field.value = "";
  for (const field of row.querySelectorAll("[aria-invalid]")) field.removeAttribute("aria-invalid");
  for (const error of row.querySelectorAll(".error")) error.remove();
  return row;
}

document.addEventListener("click", ({ target }) => {
  if (!target.matches("[data-add-row], [data-remove-row]")) return;
  const rows = [...target.closest(".rows").querySelectorAll(":scope > .fields")];
  let focused = target.closest(".rows > .fields");
  if (!focused) rows.at(-1).after((focused = clear(rows.at(-1).cloneNode(true))));
  else if (rows.length === 1) clear(focused);
  else {
    focused.remove();
    focused = rows.find((row) => row.isConnected);
  }
  suitForm();
  focused.querySelector("input, select").focus();
});
document.addEventListener("change", suitForm);
suitForm();
