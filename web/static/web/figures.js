// Figures as the server's templates write them.

const BINARY = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const format = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });

export const number = (value) => format.format(value);
export const percent = (share) => `${Math.round(share * 100)}%`;
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const deviceClass = (resource) => resource.match(/^deviceclass\.resource\.kubernetes\.io\/(.*)/)?.[1];
export const resourceName = (resource) =>
  ({ cpu: "CPU", memory: "Memory", pods: "Pods" })[resource] ?? (deviceClass(resource) ? `${deviceClass(resource)} devices` : resource);

export function amount(value, resource) {
  if (resource === "cpu") return number(value >= 1e6 ? Math.round(value / 1000) : value / 1000);
  if (!/^(memory|ephemeral-storage|hugepages-.*)$/.test(resource) || value < 1024) return number(value);
  const power = Math.floor(Math.log2(value) / 10);
  return number(value / 1024 ** power) + BINARY[power];
}
