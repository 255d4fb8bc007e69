// Zooms and pans an SVG by pointer, keys and buttons. The address holds the view as `view`.

import { remember } from "./dom.js";

const DRAG_PIXELS = 4;
const SETTLE_MS = 300;

/** Returns a function that takes the new bounds of a redrawn picture. A view that was zoomed or moved stays. */
export function zoomable(picture, whole, buttons) {
  const saved = new URL(location).searchParams.get("view")?.split(",").map(Number);
  let view = saved?.length === 4 && saved.every(Number.isFinite) && saved[2] > 0 && saved[3] > 0 ? saved : whole;
  let settling;
  let drag;

  function show(next) {
    view = next;
    picture.setAttribute("viewBox", view.join(" "));
    clearTimeout(settling);
    settling = setTimeout(() => remember({ view: view === whole ? "" : view.map(Math.round).join(",") }), SETTLE_MS);
  }

  function zoom(factor, { x, y } = { x: view[0] + view[2] / 2, y: view[1] + view[3] / 2 }) {
    const by = Math.min(Math.max(view[2] * factor, 120), whole[2] * 2) / view[2];
    show([x - (x - view[0]) * by, y - (y - view[1]) * by, view[2] * by, view[3] * by]);
  }

  function pan(right, down) {
    const scale = picture.getScreenCTM().a;
    show([view[0] + right / scale, view[1] + down / scale, view[2], view[3]]);
  }

  picture.addEventListener("wheel", (event) => {
    event.preventDefault();
    const under = new DOMPoint(event.clientX, event.clientY).matrixTransform(picture.getScreenCTM().inverse());
    zoom(Math.exp(event.deltaY / 500), under);
  }, { passive: false });
  picture.addEventListener("dragstart", (event) => event.preventDefault());
  picture.addEventListener("pointerdown", ({ clientX, clientY }) => (drag = [clientX, clientY]));
  picture.addEventListener("pointermove", ({ buttons: held, clientX, clientY, pointerId }) => {
    if (!held || !drag) return;
    const [right, down] = [drag[0] - clientX, drag[1] - clientY];
    if (!picture.hasPointerCapture(pointerId) && Math.hypot(right, down) < DRAG_PIXELS) return;
    // Once captured, the release is no longer a click on a link.
    picture.setPointerCapture(pointerId);
    drag = [clientX, clientY];
    pan(right, down);
  });
  picture.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: [-40, 0], ArrowRight: [40, 0], ArrowUp: [0, -40], ArrowDown: [0, 40] }[event.key];
    if (!step) return;
    event.preventDefault();
    pan(...step);
  });
  for (const button of buttons) {
    button.onclick = () => (button.dataset.zoom === "fit" ? show(whole) : zoom(Number(button.dataset.zoom)));
  }
  picture.setAttribute("viewBox", view.join(" "));

  return (bounds) => {
    if (view === whole) picture.setAttribute("viewBox", (view = bounds).join(" "));
    whole = bounds;
  };
}
