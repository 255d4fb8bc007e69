// A node as a card: a strip for each resource, cut into a slice for each pod, with the free part left open.

import { html } from "./dom.js";
import { amount, deviceClass, percent, resourceName } from "./figures.js";
import { describe, loadColour, shareOf } from "./map-nodes.js";
import { hideTip, showTip } from "./tooltip.js";

const TONES = { "not ready": "bad", deleted: "bad", cordoned: "warn", new: "info" };
const MOVES = { arrives: { kind: "arriving", category: "Would be placed" }, leaves: { kind: "leaving", category: "Would leave" } };
const SHORT = { cpu: "CPU", memory: "Mem", pods: "Pods", "ephemeral-storage": "Disk" };

export function card(map, node) {
  const { resources } = map.data;
  const tips = new Map();
  const flag = node.change === "new" ? "new" : node.flags?.[0];
  const labels = [flag && { tone: TONES[flag], text: flag }, node.mark].filter((label) => label?.text);
  const element = html(
    "a",
    {
      class: `node ${node.mark ? `marked ${node.mark.tone}` : ""} ${node.faded ? "faded" : ""} ${node.match ? "match" : ""}`,
      href: map.addressOf(node),
      "data-name": node.name,
      "aria-current": node.name === map.selected && "true",
    },
    html("span", { class: "node-name" }, html("b", {}, node.name), labels.map(({ tone, text }) => html("span", { class: tone ? `badge ${tone}` : "quiet small" }, text))),
    resources.flatMap((_, index) => strip(map, node, index, tips)),
  );
  element.onpointermove = (event) => showTip(tips.get(event.target) ?? describe(node, resources), event.clientX, event.clientY);
  element.onpointerleave = hideTip;
  element.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    map.pick(node);
  };
  return element;
}

function strip(map, node, index, tips) {
  const { resources, colour } = map.data;
  const resource = resources[index];
  const hasHits = node.residents.some((pod) => pod.match);
  const drawn = node.residents.map((pod) => ({
    ...pod,
    kind: `${colour === "load" ? loadColour(node, index) : `c${pod.colour}`} ${hasHits && !pod.match ? "faded" : ""}`,
    ...MOVES[pod.move],
  }));
  const { true: evicted = [], false: pods = [] } = Object.groupBy(drawn, (pod) => pod.move === "leaves");
  const requested = node.requested[index];
  const whole = Math.max(node.allocatable[index], requested);

  function slice(pod) {
    const element = html("i", { class: pod.kind, style: { width: `${(100 * pod.requests[index]) / whole}%` } });
    const asks = resources.map((name, at) => `${resourceName(name)}: ${amount(pod.requests[at], name)}`);
    tips.set(element, [pod.key, pod.category, asks.join(" · ")]);
    return element;
  }

  const slices = (list) => list.filter((pod) => whole && pod.requests[index]).map(slice);
  return [
    html("span", { class: "strip-name" }, SHORT[resource] ?? (deviceClass(resource)?.match(/^\w{0,4}/)[0] ?? resource.split("/").pop()).toUpperCase()),
    html("span", { class: "strips" }, html("span", { class: `strip ${whole ? "" : "absent"}` }, slices(pods)), evicted.length > 0 && html("span", { class: "strip thin" }, slices(evicted))),
    html("span", { class: "figure" }, whole ? percent(shareOf(requested, node.allocatable[index])) : "–"),
  ];
}
