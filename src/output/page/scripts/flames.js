/* global make, readableDuration, readableShare */
/* exported FlameGraph, amountOf */

/**
 * @typedef {{frame: Frame, above: Box | null, below: Box[], depth: number, left: number, share: number, hue: number, inner: number}} Box
 *   `inner` is the share that all its children take, drawn or not.
 */

const ROW_PIXELS = 18;
/** With more boxes a browser lags, so the narrowest wait for a zoom. */
const MAX_BOXES = 2500;

/** @param {ProfileData} data @param {number} weight */
function amountOf(data, weight) {
  return data.isDuration ? readableDuration(weight * data.unit) : (weight * data.unit).toLocaleString("en");
}

class FlameGraph {
  /** @param {ProfileData} data @param {() => void} onDraw */
  constructor(data, onDraw) {
    this.data = data;
    this.onDraw = onDraw;
    /** The names from the root to the frame that fills the width. @type {number[]} */
    this.path = [];
    /** @type {Frame} */
    this.root = { name: 0, weight: 0, before: 0, children: () => [] };
    /** By name. @type {boolean[]} */
    this.isMatch = [];
    /** @type {Map<Box, HTMLElement>} */
    this.boxes = new Map();
    /** Where the keyboard is. @type {Box | undefined} */
    this.current = undefined;
    this.rows = 0;
    this.hasStripes = false;
    this.area = make("div", { class: "boxes" });
    const help = "Flame graph. The arrow keys move, Enter zooms, and Escape goes back.";
    this.element = make("div", { class: "flames", tabindex: "0", role: "application", "aria-label": help }, this.area);
    this.details = make("p", { class: "details", "aria-live": "polite" });
    this.element.addEventListener("keydown", (event) => this.press(event));
    let width = 0;
    new ResizeObserver(() => {
      if (width > 0 && this.area.clientWidth !== width) this.draw();
      width = this.area.clientWidth;
    }).observe(this.area);
  }

  /** The boxes that are at least so wide, those down to the zoomed one first. @param {number} least */
  place(least) {
    const { names } = this.data.nodes;
    /** @type {Box[]} */
    const boxes = [{ frame: this.root, above: null, below: [], depth: 0, left: 0, share: 1, hue: 8, inner: 0 }];
    for (const above of boxes) {
      const children = above.frame.children();
      const zoomed = children.find((child) => child.name === this.path[above.depth] && child.weight > 0);
      // A choice of samples may leave nothing of the zoomed frame.
      if (!zoomed) this.path.length = Math.min(this.path.length, above.depth);
      let left = above.left;
      for (const frame of zoomed ? [zoomed] : children) {
        const share = zoomed ? 1 : (above.share * frame.weight) / above.frame.weight;
        above.inner += share;
        if (!(share >= least)) continue;
        const isState = Object.hasOwn(this.data.states, names[frame.name]);
        const hue = isState ? this.data.states[names[frame.name]] : above.hue;
        above.below.push({ frame, above, below: [], depth: above.depth + 1, left, share, hue, inner: 0 });
        left += share;
      }
      boxes.push(...above.below);
    }
    return boxes;
  }

  /** A shade that a name always gets, or in a comparison red for growth and blue for shrinkage. @param {Box} box */
  colour({ frame, hue }) {
    const name = this.data.nodes.names[frame.name];
    if (this.data.isComparison) {
      const change = (frame.weight - frame.before) / Math.max(frame.weight, frame.before, 1);
      return `hsl(${change > 0 ? 5 : 215} 85% ${90 - 28 * Math.abs(change)}%)`;
    }
    if (frame.name === 0 || name.startsWith("[")) return "hsl(30 8% 76%)";
    let hash = 0;
    for (let at = 0; at < name.length; at++) hash = Math.imul(hash ^ name.charCodeAt(at), 16777619) >>> 0;
    return `hsl(${hue + ((hash >>> 8) % 40)} 85% ${64 + ((hash >>> 20) % 12)}%)`;
  }

  /** @param {Box} box */
  figures({ frame }) {
    const before = this.data.isComparison ? `; before ${amountOf(this.data, frame.before)}` : "";
    return `${amountOf(this.data, frame.weight)}, ${readableShare(frame.weight, this.root.weight)}${before}`;
  }

  draw() {
    const width = this.area.clientWidth || 1200;
    let boxes = this.place(2 / width);
    if (boxes.length > MAX_BOXES) {
      const least = Math.min(0.05, boxes.map((box) => box.share).sort((a, b) => b - a)[MAX_BOXES]);
      boxes = boxes.filter((box) => box.share > least);
      boxes.forEach((box) => (box.below = box.below.filter((below) => below.share > least)));
    }
    this.boxes = new Map(boxes.map((box) => [box, this.drawBox(box, width)]));
    const rests = boxes.flatMap((box) => this.drawRest(box, width));
    this.area.replaceChildren(...this.boxes.values(), ...rests);
    [this.rows, this.hasStripes] = [boxes[boxes.length - 1].depth + 2, rests.length > 0];
    this.area.style.height = `${ROW_PIXELS * this.rows}px`;
    this.choose(boxes[this.path.length]);
    this.onDraw();
  }

  /** @param {Box} box @param {number} width */
  drawBox(box, width) {
    const name = this.data.nodes.names[box.frame.name];
    const element = make("div", { title: `${name} (${this.figures(box)})` }, box.share * width > 24 ? name : "");
    element.style.cssText = `left:${100 * box.left}%;width:${100 * box.share}%;top:${ROW_PIXELS * box.depth}px;--fill:${this.colour(box)}`;
    element.classList.toggle("outer", box.depth < this.path.length);
    element.classList.toggle("match", this.isMatch[box.frame.name] === true);
    element.onclick = () => this.zoom(box);
    element.onmouseenter = () => this.describe(box);
    return element;
  }

  /** The children that are too narrow to draw would otherwise look like time in the function itself. @param {Box} box @param {number} width */
  drawRest(box, width) {
    const drawn = box.below.reduce((sum, below) => sum + below.share, 0);
    if (!((box.inner - drawn) * width >= 4)) return [];
    const element = make("span", { title: "Frames that are too narrow to draw" });
    element.style.cssText = `left:${100 * (box.left + drawn)}%;width:${100 * (box.inner - drawn)}%;top:${ROW_PIXELS * (box.depth + 1)}px`;
    return [element];
  }

  /** @param {Box} box */
  describe(box) {
    this.details.replaceChildren(make("b", {}, this.figures(box)), " ", this.data.nodes.names[box.frame.name]);
  }

  /** @param {Box} box */
  choose(box) {
    if (this.current) this.boxes.get(this.current)?.classList.remove("current");
    this.current = box;
    this.boxes.get(box)?.classList.add("current");
    this.describe(box);
  }

  /** @param {Box | null} box `null` for the root. */
  zoom(box) {
    this.path = [];
    for (let step = box; step?.above; step = step.above) this.path.push(step.frame.name);
    this.path.reverse();
    this.draw();
  }

  /** @param {boolean[]} isMatch By name. */
  highlight(isMatch) {
    this.isMatch = isMatch;
    this.boxes.forEach((element, box) => element.classList.toggle("match", isMatch[box.frame.name]));
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const box = this.current;
    if (!box) return;
    const row = [...this.boxes.keys()].filter((other) => other.depth === box.depth);
    /** @type {Record<string, Box | null | undefined>} */
    const moves = { ArrowUp: box.above, ArrowDown: box.below[0], ArrowLeft: row[row.indexOf(box) - 1], ArrowRight: row[row.indexOf(box) + 1] };
    if (event.key === "Enter" || event.key === " ") this.zoom(box);
    else if (event.key === "Escape") this.zoom(null);
    else if (event.key in moves) this.choose(moves[event.key] ?? box);
    else return;
    event.preventDefault();
    if (this.current) this.boxes.get(this.current)?.scrollIntoView({ block: "nearest" });
  }
}
