// What cards and tiles both say about a node.

import { amount, counted, percent, resourceName } from "./figures.js";

export const LOADS = [
  { below: 0.5, text: "Under 50% requested" },
  { below: 0.75, text: "50 to 75%" },
  { below: 0.9, text: "75 to 90%" },
  { below: Infinity, text: "90% or more" },
];

export const shareOf = (part, whole) => (whole ? part / whole : Number(part > 0));

export function loadColour(node, index) {
  const share = shareOf(node.requested[index], node.allocatable[index]);
  return `l${LOADS.findIndex(({ below }) => share < below)}`;
}

export function describe(node, resources) {
  const loads = resources.map((resource, index) => {
    const [requested, allocatable] = [node.requested[index], node.allocatable[index]];
    const figures = `${amount(requested, resource)} of ${amount(allocatable, resource)}`;
    const before = node.before ? `, from ${percent(shareOf(node.before[index], allocatable))}` : "";
    return `${resourceName(resource)}: ${figures} requested (${percent(shareOf(requested, allocatable))}${before})`;
  });
  return [node.name, [node.change === "new" && "new", counted(node.pods, "pod"), node.hits && `${node.hits} matching`, ...(node.flags ?? []), node.mark?.text].filter(Boolean).join(" · "), ...loads];
}
