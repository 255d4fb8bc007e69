// Sends a file to REST for a preview, and opens that. XMLHttpRequest, because fetch does not report an upload's progress.

import { html } from "../dom.js";
import { amount, percent } from "../figures.js";

const form = document.getElementById("import");
const stage = document.getElementById("import-stage");
const result = document.getElementById("import-result");
const size = (bytes) => `${amount(bytes, "memory")}B`;

function refused(lines) {
  const list = html("ul", {}, lines.map((line) => html("li", {}, line)));
  result.replaceChildren(html("div", { class: "notice bad" }, html("b", {}, "The file was not imported, and nothing changed."), list));
}

function describe({ line, object, field, message }) {
  return [line && `Line ${line}`, object, field, message].filter(Boolean).join(": ");
}

function finish({ status, response }) {
  if (status === 201) location.assign(form.dataset.preview.replace(/0\/$/, `${response.id}/`));
  else refused(response?.errors?.map(describe) ?? [response?.detail ?? (status ? `The server answered ${status}.` : "No answer came.")]);
}

function upload(file) {
  const [bar, button] = [form.querySelector("progress"), form.querySelector("button")];
  const request = new XMLHttpRequest();
  request.open("POST", form.action);
  request.responseType = "json";
  request.setRequestHeader("X-CSRFToken", form.elements.csrfmiddlewaretoken.value);
  request.setRequestHeader("Content-Type", "application/octet-stream");
  request.upload.onprogress = ({ loaded, total }) => {
    bar.value = total ? loaded / total : 0;
    stage.textContent = `Sending: ${percent(bar.value)} of ${size(total)}`;
  };
  request.upload.onload = () => {
    bar.removeAttribute("value");
    stage.textContent = "Reading it, and working out what it would change…";
  };
  request.onloadend = () => {
    [bar.hidden, button.disabled, stage.textContent] = [true, false, ""];
    finish(request);
  };
  [bar.hidden, bar.value, button.disabled] = [false, 0, true];
  result.replaceChildren();
  request.send(file);
}

form?.addEventListener("submit", (event) => {
  event.preventDefault();
  const [file] = form.elements.file.files;
  const limit = Number(form.dataset.limit);
  if (file.size > limit) refused([`It is over the limit of ${size(limit)}. Gzip it.`]);
  else upload(file);
});
form?.addEventListener("dragover", (event) => {
  event.preventDefault();
  form.classList.add("dropping");
});
form?.addEventListener("dragleave", () => form.classList.remove("dropping"));
form?.addEventListener("drop", (event) => {
  event.preventDefault();
  form.classList.remove("dropping");
  const { files } = event.dataTransfer;
  if (files.length === 1) form.elements.file.files = files;
  else if (files.length) refused(["Drop one file at a time."]);
});
