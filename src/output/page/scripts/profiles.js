/* global make, readableShare, amountOf, FlameGraph, ROW_PIXELS, Stacks, Timeline */

/** A timeline and the flame graph of what is chosen in it. */
class ProfileView {
  /** @param {ProfileData} data @param {HTMLElement} chooser */
  constructor(data, chooser) {
    this.data = data;
    /** @type {Choice} */
    this.choice = { lanes: new Set(), buckets: null };
    this.stacks = new Stacks(data, this.choice);
    this.whole = this.stacks.weight;
    this.isFromTop = true;
    this.lowerNames = data.nodes.names.map((name) => name.toLowerCase());
    this.timeline = new Timeline(data, this.choice, () => this.update());
    this.reset = make("button", { type: "button" }, "Reset");
    this.graph = new FlameGraph(data, () => this.explain());
    this.directions = ["From the top", "From the bottom"].map((label) => make("button", { type: "button" }, label));
    this.directions[0].title = "Callers first, with what they call below them";
    this.directions[1].title = "The functions that ran first, with their callers below them";
    this.search = make("input", { type: "search", placeholder: "Search functions", "aria-label": "Search functions" });
    this.matched = make("output", { class: "matched" });
    this.chosen = make("p", { class: "chosen", "aria-live": "polite" });
    this.note = make("p", { class: "note" });
    const bar = make("div", { class: "bar" }, make("span", { class: "toggle" }, ...this.directions), this.search, this.matched, this.reset);
    this.parts = [chooser, this.timeline.element, this.chosen, bar, this.graph.element, this.graph.details, this.note];

    this.directions.forEach((button, place) => {
      button.onclick = () => {
        [this.isFromTop, this.graph.path] = [place === 0, []];
        this.draw();
      };
    });
    this.search.oninput = () => this.find();
    this.reset.onclick = () => {
      [this.choice.buckets, this.graph.path, this.search.value] = [null, [], ""];
      this.choice.lanes.clear();
      this.update();
      this.graph.element.focus({ preventScroll: true });
    };
  }

  update() {
    this.timeline.show();
    this.stacks = new Stacks(this.data, this.choice);
    const { weight } = this.stacks;
    const share = weight === this.whole ? "" : `, ${readableShare(weight, this.whole)} of all`;
    this.chosen.replaceChildren(`${this.data.weightName}: `, make("b", {}, amountOf(this.data, weight)), `${share} `, make("code", {}, this.timeline.condition()));
    this.draw();
    this.find();
  }

  explain() {
    const { cells } = this.stacks;
    const { rows, path } = this.graph;
    this.reset.disabled = path.length + this.choice.lanes.size === 0 && !this.choice.buckets && !this.search.value;
    const notes = this.graph.hasStripes ? ["Stripes stand for frames that are too narrow to draw."] : [];
    if (rows * ROW_PIXELS > 0.75 * window.innerHeight) notes.unshift(`The graph is ${rows - 1} frames deep; scroll it for the rest.`);
    if (this.data.isComparison) notes.unshift("Widths are after the change: red grew, and blue shrank.");
    if (cells.foldedShare > 0) {
      notes.push(`To keep the page small, rare frames are left out of ${readableShare(cells.foldedShare, 1)} of the stacks by weight, and shown as […]. A search does not see them.`);
    }
    this.note.textContent = notes.join(" ");
  }

  draw() {
    this.directions.forEach((button, place) => button.setAttribute("aria-pressed", `${this.isFromTop === (place === 0)}`));
    this.graph.root = this.isFromTop ? this.stacks.fromTop() : this.stacks.fromBottom();
    this.graph.draw();
  }

  find() {
    const term = this.search.value.toLowerCase();
    const isMatch = this.lowerNames.map((name, place) => term !== "" && place > 0 && name.includes(term));
    this.graph.highlight(isMatch);
    this.explain();
    this.matched.value = term ? `Matched ${readableShare(this.stacks.weightWith(isMatch), this.stacks.weight)}` : "";
  }
}

for (const element of document.querySelectorAll(".profile")) {
  /** @type {ProfileData[]} */
  const all = JSON.parse(element.children[0].textContent ?? "");
  const list = make("select", { "aria-label": "Event" }, ...all.map((data) => make("option", {}, data.title)));
  const chooser = make("p", { class: "event" }, all.length > 1 ? list : all[0].title);
  const open = () => {
    const view = new ProfileView(all[Math.max(0, list.selectedIndex)], chooser);
    element.replaceChildren(...view.parts);
    view.update();
  };
  list.onchange = () => {
    open();
    list.focus();
  };
  open();
}
