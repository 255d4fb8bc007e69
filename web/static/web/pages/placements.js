// Ties the map to its controls, its panel and the address.

import { remember } from "../dom.js";
import "../node-map.js";

const TYPING_PAUSE_MS = 200;
const FIRST_PAGES = { pending: "", placed: "", nodes: "" };
const map = document.querySelector("node-map");
const form = document.getElementById("map-choices");
const panel = document.getElementById("live");
let typing;

function addressWith(name, value) {
  const query = new URLSearchParams(location.search);
  if (value) query.set(name, value);
  else query.delete(name);
  return `?${query}`;
}

/** The address changes without a new page, so the links that build on it must follow. */
function change(values) {
  remember(values);
  for (const link of document.querySelectorAll("a[data-without]")) link.href = addressWith(link.dataset.without, "");
  for (const link of map.querySelectorAll("a[data-within]")) link.href = map.groupAddress(link.dataset.within);
  // The panel is not refreshed while text in it is selected.
  if (panel.contains(getSelection().anchorNode)) getSelection().removeAllRanges();
  htmx.trigger(panel, "refresh");
}

function choose({ name, value }) {
  const values = { [name]: value, ...(name === "group" && { within: "" }) };
  if (name === "group") document.getElementById("within")?.remove();
  change({ ...values, ...(name === "q" && FIRST_PAGES) });
  // The map's own address has the namespace filter, even if the page's does not.
  const source = new URL(map.getAttribute("src"), location);
  for (const each of Object.entries(values)) source.searchParams.set(...each);
  map.load(source.pathname + source.search);
}

function pick(name) {
  map.selected = name;
  change({ node: name });
  hideOtherNode();
}

/** An answer may be slow, lost, or to an earlier pick. */
function hideOtherNode() {
  const card = panel.querySelector("[data-picked]");
  if (card) card.hidden = card.dataset.picked !== map.selected;
}

map.selected = new URL(location).searchParams.get("node")?.trim() ?? "";
map.groupAddress = (name) => addressWith("within", name);

form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("input", ({ target }) => {
  if (target.type !== "search") return choose(target);
  clearTimeout(typing);
  typing = setTimeout(() => choose(target), TYPING_PAUSE_MS);
});

map.addEventListener("pick", (event) => {
  const isPanelBeside = getComputedStyle(panel).position === "sticky";
  if (!isPanelBeside || event.detail === map.selected) return;
  event.preventDefault();
  pick(event.detail);
  panel.scrollTop = 0;
});

panel.addEventListener("click", ({ target }) => target.matches("[data-unpick]") && pick(""));
panel.addEventListener("htmx:afterSwap", () => {
  hideOtherNode();
  const revision = Number(panel.querySelector("[data-revision]")?.dataset.revision);
  if (revision > map.data?.revision && map.ariaBusy !== "true") map.load();
});
