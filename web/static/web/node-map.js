// <node-map src="…"> draws a cluster's nodes: as cards with each pod to scale, or as tiles when there are many.
//
// Its overlay, from a JSON <script> inside it, may have:
//   marks    {node: {tone, text}}, a labelled outline
//   dim      true fades the nodes that have no mark
//   picture  the nodes to draw, in place of `src`. `home` is then the cluster's address.
// Choosing a node fires a cancellable "pick" event, and then opens the node's page.

import { failure, fetchJson, html } from "./dom.js";
import { amount, counted, percent, resourceName } from "./figures.js";
import { card } from "./map-cards.js";
import { LOADS, shareOf } from "./map-nodes.js";
import { Tiles } from "./map-tiles.js";
import { hideTip } from "./tooltip.js";

const FEW_GROUPS = 8;

class NodeMap extends HTMLElement {
  #overlay;
  #request;
  #tiles = [];
  #width = 0;
  #selected = "";
  #resizes = new ResizeObserver(() => this.#width !== this.clientWidth && !this.data?.detailed && this.draw());
  #redraw = () => this.draw();
  #scheme = matchMedia("(prefers-color-scheme: dark)");

  connectedCallback() {
    this.#overlay ??= JSON.parse(this.querySelector("script")?.textContent ?? "{}");
    this.#resizes.observe(this);
    addEventListener("themechange", this.#redraw);
    this.#scheme.addEventListener("change", this.#redraw);
    if (this.#overlay.picture) {
      this.data = { ...this.#overlay.picture, home: this.getAttribute("home") };
      return this.draw();
    }
    this.replaceChildren(html("p", { class: "loading" }, "Loading the map"));
    this.load();
  }

  disconnectedCallback() {
    this.#request?.abort();
    this.#resizes.disconnect();
    removeEventListener("themechange", this.#redraw);
    this.#scheme.removeEventListener("change", this.#redraw);
  }

  get selected() {
    return this.#selected;
  }

  set selected(name) {
    this.#selected = name;
    for (const each of this.querySelectorAll(".node")) each.ariaCurrent = each.dataset.name === name ? "true" : null;
    for (const tiles of this.#tiles) tiles.paint();
  }

  async load(source = this.getAttribute("src")) {
    this.setAttribute("src", source);
    this.#request?.abort();
    const { signal } = (this.#request = new AbortController());
    this.ariaBusy = "true";
    try {
      this.data = await fetchJson(source, signal);
      this.draw();
    } catch (error) {
      if (signal.aborted) return;
      this.data = undefined;
      this.replaceChildren(failure("The map could not be loaded.", error, () => this.load()));
    }
    this.ariaBusy = "false";
  }

  pick(node) {
    const event = new CustomEvent("pick", { detail: node.name, cancelable: true });
    if (this.dispatchEvent(event) && this.addressOf(node)) location.href = this.addressOf(node);
  }

  /** A node that only an answer adds has no page. */
  addressOf({ name, change }) {
    return change === "new" ? undefined : `${this.data.home}nodes/${encodeURIComponent(name)}/`;
  }

  draw() {
    if (!this.data) return;
    const { groups, detailed } = this.data;
    const focused = this.contains(document.activeElement) && document.activeElement.dataset.name;
    const cursors = new Map(this.#tiles.map((tiles) => [tiles.name, tiles.cursor]));
    const style = getComputedStyle(this);
    this.#width = this.clientWidth;
    this.#annotate();
    this.palette = palette(this);
    const room = this.#width - parseFloat(style.paddingLeft) - parseFloat(style.paddingRight);
    const isMany = groups.length > FEW_GROUPS;
    this.#tiles = detailed ? [] : groups.map((group) => new Tiles(this, group, room, isMany, cursors.get(group.name)));
    const sections = groups.map((group, index) =>
      html("div", { class: "map-group" }, this.#heading(group, isMany && !detailed),
        detailed ? html("div", { class: "nodes" }, group.nodes.map((node) => card(this, node))) : this.#tiles[index].canvas),
    );
    const kind = detailed ? (groups.length > 1 ? "beside" : "") : isMany ? "many" : "";
    hideTip();
    this.replaceChildren(...this.#found(), groups.length ? this.#legend() : "",
      groups.length ? html("div", { class: `map-groups ${kind}` }, sections) : html("p", { class: "empty" }, "No nodes to show."));
    if (focused) [...this.querySelectorAll("[data-name]")].find((each) => each.dataset.name === focused)?.focus({ preventScroll: true });
  }

  get #nodes() {
    return this.data.groups.flatMap((group) => group.nodes);
  }

  #annotate() {
    const { marks = {}, dim } = this.#overlay;
    const marked = new Map(Object.entries(marks));
    for (const node of this.#nodes) {
      node.mark = marked.get(node.name);
      node.faded = node.match === false || (dim && !node.mark);
    }
  }

  #heading({ name, nodes: drawn }, isBrief) {
    const nodes = drawn.filter((node) => node.change !== "deleted");
    const resource = this.data.resources[0];
    const sum = (field) => nodes.reduce((total, node) => total + node[field][0], 0);
    const [requested, allocatable] = [sum("requested"), sum("allocatable")];
    const unit = resource === "cpu" ? "cores" : resourceName(resource).toLowerCase();
    const load = `${amount(requested, resource)} of ${amount(allocatable, resource)} ${unit} requested`;
    const title = this.groupAddress ? html("a", { href: this.groupAddress(name), "data-within": name }, name) : name;
    const figures = isBrief ? percent(shareOf(requested, allocatable)) : `${counted(nodes.length, "node")} · ${load}`;
    return html("div", { class: "map-heading", title: `${name}: ${load}` }, html("b", {}, title), html("span", { class: "quiet small" }, figures));
  }

  #legend() {
    const { colour, legend, detailed, resources } = this.data;
    const entry = (kind, text) => html("li", {}, html("i", { class: `swatch ${kind}` }), text);
    const prefix = (name) => (colour === "priority" && !name.endsWith("more") ? `Priority ${name}` : name);
    const entries = colour === "load" ? LOADS.map(({ text }, index) => entry(`l${index}`, text)) : legend.map((name, index) => entry(`c${index}`, prefix(name)));
    const nodes = this.#nodes;
    if (nodes.some((node) => node.arriving?.some(Boolean))) entries.push(entry(detailed ? "arriving" : "arrived", "Would be placed"));
    if (nodes.some((node) => node.residents?.some((pod) => pod.move === "leaves"))) entries.push(entry("leaving", "Would leave"));
    if (!detailed && nodes.some((node) => node.change === "new")) entries.push(entry("new", "New node"));
    if (this.data.found && !detailed) entries.push(entry("match", "Matches"));
    if (!detailed) entries.push(html("li", { class: "quiet" }, `A tile is a node, filled to its requested share of ${resourceName(resources[0])}. ✕ takes no pods.`));
    return html("ul", { class: "legend" }, entries);
  }

  #found() {
    const { found } = this.data;
    if (!found) return [];
    const counts = [[found.nodes, "node"], [found.placed, "placed pod"], [found.pending, "pending pod"]].filter(([count]) => count);
    const words = counts.length ? `Found ${new Intl.ListFormat("en-GB").format(counts.map((each) => counted(...each)))}.` : "Nothing matches.";
    return [html("p", { class: "row small", role: "status" }, html("b", {}, words),
      found.elsewhere > 0 && html("span", {}, `Not on this map: ${found.elsewhere.toLocaleString("en")}.`),
      counts.length > 0 && html("a", { href: "#matches" }, "See the list"))];
  }
}

/** The theme's colours, resolved for a canvas. */
function palette(parent) {
  const names = ["sunken", "text", "card", "good", "warn", "bad", "accent", "quiet", "match", ..."012345678".split("").map((n) => `c${n}`), ...LOADS.map((_, n) => `l${n}`)];
  const probes = names.map((name) => parent.appendChild(html("i", { hidden: "", style: { color: `var(--${name})` } })));
  const colours = Object.fromEntries(names.map((name, index) => [name, getComputedStyle(probes[index]).color]));
  return { ...colours, info: colours.accent, plain: colours.quiet };
}

customElements.define("node-map", NodeMap);
