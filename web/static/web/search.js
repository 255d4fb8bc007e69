// The search box's keys, and the namespace filter. htmx fetches the suggestions.

const form = document.getElementById("site-search");
const box = form.elements.q;
const suggestions = document.getElementById("suggestions");

function move(step) {
  const stops = [box, ...suggestions.querySelectorAll("a")];
  stops.at((stops.indexOf(document.activeElement) + step) % stops.length).focus();
}

form.addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step) move(step);
  else if (event.key === "Escape") {
    box.focus();
    suggestions.replaceChildren();
  } else return;
  event.preventDefault();
});
for (const type of ["click", "focusin"]) {
  document.addEventListener(type, ({ target }) => (suggestions.hidden = !form.contains(target)));
}

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  box.focus();
  box.select();
});

document.getElementById("namespace-filter")?.addEventListener("change", ({ target }) => {
  const address = new URL(location);
  // An empty value stays in the address, where it means all namespaces.
  address.searchParams.set("ns", target.value);
  location.assign(address);
});
