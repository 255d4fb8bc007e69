// What every page does. Behaviour is asked for with data attributes, as there is no inline script.

import "./live.js";
import "./node-map.js";
import "./search.js";

function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });
}

on("change", "form[data-submit-on-change]", (form) => form.requestSubmit());

on("click", "[data-confirm]", (button, event) => confirm(button.dataset.confirm) || event.preventDefault());

on("click", "[data-reload]", () => location.assign(location.pathname + location.search));

on("click", "[data-copy]", async (button) => {
  const source = document.getElementById(button.dataset.copy);
  // The clipboard is closed to pages served over plain HTTP; there the text is left selected.
  getSelection().selectAllChildren(source);
  await navigator.clipboard?.writeText(source.textContent).then(() => (button.textContent = "Copied"), () => {});
});

on("click", "[data-line]", (button) => showLine(Number(button.dataset.line), button.dataset.source));

function showLine(number, source) {
  const editors = [...document.querySelectorAll("textarea[data-editor]")];
  const editor = editors.find((each) => each.name === source) ?? editors[0];
  if (!editor) return;
  const lines = editor.value.split("\n");
  const start = lines.slice(0, number - 1).reduce((sum, line) => sum + line.length + 1, 0);
  editor.focus();
  editor.setSelectionRange(start, start + (lines[number - 1] ?? "").length);
  editor.scrollTop = (number - 4) * parseFloat(getComputedStyle(editor).lineHeight);
}

on("dragover", "textarea[data-editor]", (editor, event) => {
  event.preventDefault();
  editor.classList.add("dropping");
});
on("dragleave", "textarea[data-editor]", (editor) => editor.classList.remove("dropping"));
on("drop", "textarea[data-editor]", (editor, event) => {
  editor.classList.remove("dropping");
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  fillEditor(editor, event.dataTransfer.files);
});
on("change", "input[data-fills-editor]", (input) =>
  fillEditor(document.querySelector("textarea[data-editor]"), input.files),
);

async function fillEditor(editor, files) {
  editor.value = (await Promise.all([...files].map(textOf))).join("\n---\n");
}

async function textOf(file) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  // PowerShell's `>` writes UTF-16.
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.slice(0, 2)] ?? "utf-8";
  return new TextDecoder(encoding).decode(bytes);
}

const menu = document.querySelector(".menu");
document.addEventListener("click", (event) => menu.contains(event.target) || (menu.open = false));
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") menu.open = false;
});

for (const here of document.querySelectorAll(":is(.sidebar, .tabs) [aria-current]")) {
  here.parentElement.scrollLeft = here.offsetLeft - innerWidth / 2 + here.offsetWidth / 2;
}
document.querySelector("[data-line]")?.click();
