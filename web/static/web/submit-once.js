// A form is not sent again while its reply is awaited, so a double click does one thing.

// The user may have stopped the request, and then no new page comes.
const PATIENCE_MS = 30_000;

const release = (form) => form.classList.remove("sending");

addEventListener("submit", (event) => {
  const form = event.target;
  if (event.defaultPrevented || form.getAttribute("method") !== "post") return;
  if (form.classList.contains("sending")) return event.preventDefault();
  form.classList.add("sending");
  setTimeout(release, PATIENCE_MS, form);
});
addEventListener("pageshow", () => document.querySelectorAll(".sending").forEach(release));
