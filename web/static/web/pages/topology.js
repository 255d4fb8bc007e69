// Draws the network that the server laid out, and draws it again whenever a refresh brings another.

import { svg } from "../dom.js";
import { percent } from "../figures.js";
import "../suggestions.js";
import { hideTip, showTip } from "../tooltip.js";
import { zoomable } from "../zoom.js";

const frame = document.getElementById("network");
const live = document.getElementById("live");
const picture = svg("svg", { tabindex: 0, role: "group", "aria-label": "The network. Arrow keys pan." });
const NARROW = 560;
let drawn;
let fit;
let isPressed = false;

function tipped(element, lines) {
  element.onpointermove = (event) => showTip(lines, event.clientX, event.clientY);
  element.onpointerleave = hideTip;
  return element;
}

/** A first node starts a path and a second ends it. A fold opens. */
function addressOf({ kind, first }) {
  const query = new URLSearchParams(location.search);
  if (kind === "fold") {
    query.set("open", first);
    query.delete("view");
  } else if (query.get("from") && !query.get("to")) {
    query.set("to", first);
  } else {
    query.set("from", first);
    query.delete("to");
  }
  return `?${query}`;
}

function curve(one, other, isRound) {
  const start = `M${one.x} ${one.y}`;
  if (isRound) return `${start}L${other.x} ${other.y}`;
  const bend = one.x === other.x ? one.x - 30 - Math.abs(one.y - other.y) / 6 : (one.x + other.x) / 2;
  return `${start}C${bend} ${one.y} ${bend} ${other.y} ${other.x} ${other.y}`;
}

function edge({ ends, share, assumed, member, route, tip }, { vertices, round }) {
  const [one, other] = ends.map((index) => vertices[index]);
  const d = curve(one, other, round);
  if (member) return svg("g", {}, route && svg("path", { d, class: "route" }), svg("path", { d, class: "member" }));
  const colour = !share ? "c8" : share < 0.75 ? "c0" : share < 0.9 ? "c1" : "l3";
  const middle = { x: (one.x + other.x) / 2, y: (one.y + other.y) / 2 + 4 };
  return tipped(svg("g", {},
    route && svg("path", { d, class: "route" }),
    svg("path", { d, class: `${colour} ${assumed ? "assumed" : ""}`, "stroke-width": share ? 2 + 3 * Math.min(share, 1) : 1 }),
    svg("path", { d, class: "target" }),
    share > 0 && svg("text", { class: "share", ...middle, "text-anchor": "middle" }, percent(share)),
  ), tip);
}

function vertex(point, isRound) {
  const { kind, name, leaf, lit, x, y, angle } = point;
  const isFlipped = angle > 90 && angle < 270;
  const label = leaf || isRound
    ? { x: isFlipped ? -10 : 10, y: 4, "text-anchor": isFlipped ? "end" : "start", transform: `rotate(${isFlipped ? angle - 180 : angle})` }
    : { y: -10, "text-anchor": "middle" };
  const shape = leaf ? svg("circle", { r: kind === "fold" ? 7 : 5 }) : svg("rect", { x: -5, y: -5, width: 10, height: 10, rx: 2 });
  const parts = [shape, svg("text", label, kind === "domain" ? name.split("=").pop() : name)];
  const attributes = { class: `${leaf ? "" : "switch"} ${lit ? "lit" : ""}`, transform: `translate(${x} ${y})` };
  if (!leaf) return tipped(svg("g", attributes, parts), [name, kind]);
  const link = svg("a", { ...attributes, href: addressOf(point), "data-name": point.first }, parts);
  // The view may have moved since it was drawn.
  link.onclick = () => link.setAttribute("href", addressOf(point));
  return link;
}

function bounds({ x, y, width, height }) {
  const [wide, high] = [Math.max(width + 40, frame.clientWidth * 0.8), height + 40];
  return [x + (width - wide) / 2, y + (height - high) / 2, wide, high];
}

function draw() {
  const source = live.querySelector("[data-picture]")?.dataset.picture ?? "{}";
  // Replacing a link between press and release would lose the click. The next refresh draws it.
  if (source === drawn || isPressed) return;
  const data = JSON.parse((drawn = source));
  frame.closest("section").hidden = !data.vertices;
  if (!data.vertices) return;
  if (!data.round && frame.clientWidth < NARROW) data.vertices.forEach((each) => (each.x *= 0.5));
  const focused = picture.contains(document.activeElement) && document.activeElement.dataset.name;
  hideTip();
  picture.replaceChildren(...data.edges.map((each) => edge(each, data)), ...data.vertices.map((each) => vertex(each, data.round)));
  if (focused) [...picture.querySelectorAll("a")].find((each) => each.dataset.name === focused)?.focus({ preventScroll: true });
  const whole = bounds(picture.getBBox());
  if (fit) fit(whole);
  else fit = zoomable(picture, whole, frame.querySelectorAll("[data-zoom]"));
}

frame.append(picture);
picture.addEventListener("pointerdown", () => (isPressed = true));
for (const name of ["pointerup", "pointercancel"]) addEventListener(name, () => (isPressed = false));
live.addEventListener("htmx:afterSwap", draw);
draw();
