// A node as a card: a strip for each resource, cut into a slice for each pod, with the free part left open.

import { html } from "./dom.js";
import { amount, percent, resourceName } from "./figures.js";
import { describe, loadColour, shareOf } from "./map-nodes.js";
import { hideTip, showTip } from "./tooltip.js";

const TONES = { "not ready": "bad", cordoned: "warn" };
const SHORT = { cpu: "CPU", memory: "Mem", pods: "Pods", "ephemeral-storage": "Disk" };

export function card(map, node) {
  const { resources } = map.data;
  const tips = new Map();
  const flag = node.flags?.[0];
  const label = node.mark ?? (flag && { tone: TONES[flag], text: flag });
  const element = html(
    "a",
    {
      class: `node ${node.mark ? `marked ${node.mark.tone}` : ""} ${node.faded ? "faded" : ""} ${node.match ? "match" : ""}`,
      href: map.addressOf("nodes", node.name),
      "data-name": node.name,
      "aria-current": node.name === map.selected && "true",
    },
    html("span", { class: "node-name" }, html("b", {}, node.name), label && html("span", { class: label.tone ? `badge ${label.tone}` : "quiet small" }, label.text)),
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
  const staying = node.residents.filter((pod) => !map.leaving.has(pod.key));
  const pods = [
    ...staying.map((pod) => ({ ...pod, kind: `${colour === "load" ? loadColour(node, index) : `c${pod.colour}`} ${hasHits && !pod.match ? "faded" : ""}` })),
    ...node.arriving.map(({ pod, requests }) => ({ key: pod, kind: "arriving", category: "Would be placed", requests: resources.map((name) => requests[name] ?? 0) })),
  ];
  const evicted = node.residents.filter((pod) => map.leaving.has(pod.key)).map((pod) => ({ ...pod, kind: "leaving", category: "Would be evicted" }));
  const requested = pods.reduce((sum, pod) => sum + pod.requests[index], 0);
  const whole = Math.max(node.allocatable[index], requested);

  function slice(pod) {
    const element = html("i", { class: pod.kind, style: { width: `${(100 * pod.requests[index]) / whole}%` } });
    const asks = resources.map((name, at) => `${resourceName(name)}: ${amount(pod.requests[at], name)}`);
    tips.set(element, [pod.key, pod.category, asks.join(" · ")]);
    return element;
  }

  const slices = (list) => list.filter((pod) => pod.requests[index]).map(slice);
  return [
    html("span", { class: "strip-name" }, SHORT[resource] ?? resource.split("/").pop().toUpperCase()),
    html("span", { class: "strips" }, html("span", { class: `strip ${whole ? "" : "absent"}` }, slices(pods)), evicted.length > 0 && html("span", { class: "strip thin" }, slices(evicted))),
    html("span", { class: "figure" }, whole ? percent(shareOf(requested, node.allocatable[index])) : "–"),
  ];
}
