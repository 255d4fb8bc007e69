// A group of nodes on one canvas, a tile each. The arrow keys move over the tiles and Enter picks one.

import { html } from "./dom.js";
import { counted } from "./figures.js";
import { describe, loadColour, shareOf } from "./map-nodes.js";
import { hideTip, showTip } from "./tooltip.js";

const GAP = 2;
const NARROW_GROUP = 120;

export class Tiles {
  constructor(map, { name, nodes }, room, isOneOfMany, cursor = 0) {
    Object.assign(this, { map, name, nodes, cursor: Math.min(cursor, nodes.length - 1) });
    const total = map.data.groups.reduce((sum, group) => sum + group.nodes.length, 0);
    this.pitch = total > 1500 || isOneOfMany ? 12 : total > 500 ? 18 : 28;
    const width = isOneOfMany && nodes.length <= 100 ? NARROW_GROUP : room;
    this.columns = Math.max(Math.floor(width / this.pitch), 1);
    this.size = [this.columns * this.pitch, Math.ceil(nodes.length / this.columns) * this.pitch];
    this.canvas = html("canvas", {
      width: Math.round(this.size[0] * devicePixelRatio),
      height: Math.round(this.size[1] * devicePixelRatio),
      style: { width: `${this.size[0]}px`, height: `${this.size[1]}px` },
      tabindex: 0,
      role: "application",
      "data-name": name,
      "aria-label": `${name}: ${counted(nodes.length, "node")}. Arrow keys move, Enter picks.`,
    });
    this.#listen();
    this.paint();
  }

  paint() {
    // The hint keeps the canvas off the GPU, which is slow to set up and is emulated on virtual desktops.
    const pen = this.canvas.getContext("2d", { willReadFrequently: true });
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.clearRect(0, 0, ...this.size);
    const hasFocus = this.canvas.matches(":focus-visible");
    this.nodes.forEach((node, index) => {
      const [x, y] = this.#corner(index);
      pen.globalAlpha = node.faded ? 0.2 : 1;
      this.#fill(pen, node, x, y);
      if (node.flags && node.flags[0] !== "tainted") this.#cross(pen, x, y);
      pen.globalAlpha = 1;
      if (node.match) this.#outline(pen, x, y, "match");
      if (node.change === "new") this.#outline(pen, x, y, "match");
      // Arriving pods are filled in already, and an outline of their colour would hide how much they take.
      else if (node.mark && !(node.mark.tone === "good" && node.arriving?.[0])) this.#outline(pen, x, y, node.mark.tone);
      if (node.name === this.map.selected || (hasFocus && index === this.cursor)) this.#outline(pen, x, y, "text");
    });
  }

  #corner(index) {
    return [(index % this.columns) * this.pitch + GAP / 2, Math.floor(index / this.columns) * this.pitch + GAP / 2];
  }

  #fill(pen, node, x, y) {
    const { palette } = this.map;
    const side = this.pitch - GAP;
    const arriving = node.arriving?.[0] ?? 0;
    const parts = node.shares?.map((amount, index) => [`c${index}`, amount]) ?? [[loadColour(node, 0), node.requested[0] - arriving], ["good", arriving]];
    const whole = Math.max(node.allocatable[0], parts.reduce((sum, [, amount]) => sum + amount, 0));
    pen.fillStyle = palette.sunken;
    pen.fillRect(x, y, side, side);
    let top = y + side;
    for (const [colour, amount] of parts) {
      if (!amount) continue;
      const height = side * shareOf(amount, whole);
      pen.fillStyle = palette[colour];
      pen.fillRect(x, (top -= height), side, height);
    }
  }

  #cross(pen, x, y) {
    const far = this.pitch - GAP - 1;
    pen.strokeStyle = this.map.palette.text;
    pen.lineWidth = 1.5;
    pen.stroke(new Path2D(`M${x + 1} ${y + 1}L${x + far} ${y + far}M${x + far} ${y + 1}L${x + 1} ${y + far}`));
  }

  #outline(pen, x, y, colour) {
    pen.strokeStyle = this.map.palette[colour];
    pen.lineWidth = 2;
    pen.strokeRect(x, y, this.pitch - GAP, this.pitch - GAP);
  }

  #at({ offsetX, offsetY }) {
    const column = Math.min(Math.floor(offsetX / this.pitch), this.columns - 1);
    return this.nodes[Math.floor(offsetY / this.pitch) * this.columns + column];
  }

  #listen() {
    const { canvas, map } = this;
    canvas.onpointermove = (event) => {
      const node = this.#at(event);
      if (node) showTip(describe(node, map.data.resources), event.clientX, event.clientY);
      else hideTip();
    };
    canvas.onpointerleave = hideTip;
    canvas.onclick = (event) => this.#at(event) && map.pick(this.#at(event));
    canvas.onfocus = () => canvas.matches(":focus-visible") && this.#move(0);
    canvas.onblur = () => {
      hideTip();
      this.paint();
    };
    canvas.onkeydown = (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -this.columns, ArrowDown: this.columns }[event.key];
      if (step) this.#move(step);
      else if (event.key === "Enter") map.pick(this.nodes[this.cursor]);
      else return;
      event.preventDefault();
    };
  }

  #move(step) {
    if (this.nodes[this.cursor + step]) this.cursor += step;
    this.paint();
    const { left, top } = this.canvas.getBoundingClientRect();
    const [x, y] = this.#corner(this.cursor);
    showTip(describe(this.nodes[this.cursor], this.map.data.resources), left + x, top + y);
  }
}
