// Keeps #live fresh through htmx, without disturbing someone who is reading or using it.
// Whenever that is not being done, #status asks whether the page is out of date, and how the connection is.

const live = document.getElementById("live");
const offline = document.getElementById("offline");
const status = document.getElementById("status");
const pause = document.getElementById("pause");
const namespace = document.getElementById("namespace-filter");
const CONTROLS = "a, button, summary, [tabindex]";
const STATUS_MS = 3000;
const PATIENCE_MS = 15_000;

let paused = false;
let pressed = false;
let kept;
let refreshedAt = performance.now();

function isInUse() {
  const selection = getSelection();
  const isSelecting = !selection.isCollapsed && live.contains(selection.anchorNode);
  return pressed || isSelecting || live.querySelector(":is(input, select, textarea):focus");
}

function refresh() {
  // A page stops the refreshing by putting data-settled on anything in the block.
  if (paused || document.hidden || isInUse() || live.querySelector("[data-settled]")) return;
  htmx.trigger(live, "refresh");
}

const identity = (control) => control.getAttribute("href") ?? control.textContent;
const all = (selector) => [...live.querySelectorAll(selector)];

function keep(event) {
  if (isInUse()) event.detail.shouldSwap = false;
  kept = {
    focus: live.contains(document.activeElement) && identity(document.activeElement),
    open: all("details[open] > summary").map(identity),
    scrolled: all(".scroll").map((each) => each.scrollLeft),
  };
}

function restore() {
  refreshedAt = performance.now();
  for (const summary of all("summary")) summary.parentElement.open ||= kept.open.includes(identity(summary));
  all(".scroll").forEach((each, index) => (each.scrollLeft = kept.scrolled[index] ?? 0));
  if (kept.focus) all(CONTROLS).find((each) => identity(each) === kept.focus)?.focus({ preventScroll: true });
}

function countDown() {
  for (const each of document.querySelectorAll("[data-seconds-left]")) {
    each.endsAt ??= performance.now() + each.dataset.secondsLeft * 1000;
    const left = Math.ceil((each.endsAt - performance.now()) / 1000);
    each.textContent = left > 0 ? `in ${left} s` : "now";
  }
}

function checkStatus() {
  const isOverdue = performance.now() - refreshedAt > (live.dataset.seconds ?? 0) * 1000 + STATUS_MS / 2;
  if (isOverdue && !document.hidden) htmx.trigger(status, "refresh");
}

const CAUSES = { 0: "The server does not answer.", 401: "You are signed out.", 404: "It no longer exists." };
let failedSource;

function report(source, code) {
  failedSource = source;
  offline.textContent = `This view is out of date. ${CAUSES[code] ?? `The server answered ${code}.`}`;
  offline.hidden = false;
}

document.addEventListener("htmx:afterRequest", ({ detail: { successful, xhr, elt } }) => {
  // A status that comes through does not mean that the block does.
  if (successful && !(elt === status && failedSource === live && !paused)) offline.hidden = true;
  else if (!successful && xhr.readyState) report(elt, xhr.status);
});
for (const name of ["htmx:sendError", "htmx:timeout"]) {
  document.addEventListener(name, ({ detail }) => report(detail.elt, 0));
}

status.addEventListener("htmx:configRequest", ({ detail }) => {
  detail.timeout = PATIENCE_MS;
  detail.parameters.revision = document.getElementById("freshness").dataset.shown;
  if (document.querySelector("[data-unread]")) detail.parameters.unread = "1";
});
setInterval(checkStatus, STATUS_MS);
document.addEventListener("visibilitychange", checkStatus);

if (live.dataset.seconds) {
  setInterval(refresh, live.dataset.seconds * 1000);
  setInterval(countDown, 250);
  document.addEventListener("visibilitychange", refresh);
  // The address may have changed since the page was loaded.
  live.addEventListener("htmx:configRequest", (event) => {
    if (event.target !== live) return;
    const address = new URL(location);
    // Another tab may have changed the filter that the server remembers.
    if (namespace) address.searchParams.set("ns", namespace.value);
    event.detail.path = address.pathname + address.search;
  });
  live.addEventListener("pointerdown", () => (pressed = true));
  for (const name of ["pointerup", "pointercancel"]) addEventListener(name, () => (pressed = false));
  live.addEventListener("htmx:beforeSwap", (event) => event.target === live && keep(event));
  live.addEventListener("htmx:afterSwap", (event) => event.target === live && restore());
  pause.addEventListener("click", () => {
    paused = !paused;
    pause.textContent = paused ? "Resume" : "Pause";
    refresh();
  });
}
