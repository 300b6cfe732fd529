/* global make, readableDuration, readableShare */
/* exported Timeline */

/** A row for each thread, in which to choose threads and a stretch of time. Without times it only has the threads. */
class Timeline {
  /** @param {ProfileData} data @param {Choice} choice @param {() => void} onChoice */
  constructor(data, choice, onChoice) {
    this.data = data;
    this.choice = choice;
    this.onChoice = onChoice;
    this.count = data.timeline?.buckets ?? 1;
    const heights = this.sums(data.timeline?.cells ?? data.whole);
    const totals = this.sums(data.whole).map((lane) => lane[0]);
    const whole = totals.reduce((sum, total) => sum + total, 0);
    const tallest = Math.max(...heights.map((lane) => Math.max(...lane)));
    const all = heights[0].map((_, bucket) => heights.reduce((sum, lane) => sum + lane[bucket], 0));
    const hasLanes = data.lanes.length > 1;

    /** @type {HTMLButtonElement[]} */
    this.buttons = [];
    const first = hasLanes || !data.lanes[0].label ? "All threads" : data.lanes[0].label;
    const rows = data.lanes.filter(() => hasLanes).map(({ label }, lane) => this.row(lane, label || "[unknown]", readableShare(totals[lane], whole), heights[lane], tallest));
    this.element = make("div", { class: "timeline" }, this.row(null, first, "", all, Math.max(...all)), make("div", { class: "lanes" }, ...rows));
    this.sliders = ["From", "Until"].map((name) => make("input", { type: "range", min: "0", max: `${this.count - 1}`, "aria-label": name }));
    if (data.timeline) this.element.append(this.axis());
    this.element.hidden = !hasLanes && !data.timeline;
    this.show();
  }

  /** By lane and bucket. @param {Cells} cells */
  sums(cells) {
    const sums = this.data.lanes.map(() => new Array(this.count).fill(0));
    for (const run of cells.runs) {
      for (let at = 3; at < run.length; at += this.data.isComparison ? 3 : 2) sums[run[1]][run[0]] += run[at];
    }
    return sums;
  }

  /** @param {number | null} lane @param {string} label @param {string} share @param {number[]} heights @param {number} tallest */
  row(lane, label, share, heights, tallest) {
    const button = make("button", { type: "button", title: label }, make("span", {}, label), make("small", {}, share));
    button.onclick = (event) => this.chooseLane(lane, event.ctrlKey || event.shiftKey || event.metaKey);
    this.buttons[lane === null ? 0 : lane + 1] = button;
    const [picture, shape] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
    picture.setAttribute("viewBox", `0 0 ${this.count} 100`);
    picture.setAttribute("preserveAspectRatio", "none");
    // The least weight still shows.
    const steps = heights.map((height, bucket) => `V${height > 0 ? Math.min(92, 100 - (100 * height) / tallest).toFixed(0) : 100}H${bucket + 1}`);
    shape.setAttribute("d", this.data.timeline ? `M0 100${steps.join("")}V100Z` : `M0 20H${heights[0] / tallest}V80H0Z`);
    picture.append(shape);
    const track = make("div", { class: "track" }, picture);
    if (this.data.timeline) track.onpointerdown = (event) => this.drag(event, track, lane);
    return make("div", { class: "lane" }, button, track);
  }

  /** The start of a bucket on the clock of the query. @param {number} bucket */
  timeOf(bucket) {
    const { first, width } = /** @type {TimelineData} */ (this.data.timeline);
    return BigInt(first + bucket) * BigInt(width);
  }

  /** @param {number} time */
  spelled(time) {
    return this.data.timeline?.isInNanoseconds ? readableDuration(time) : time.toLocaleString("en");
  }

  axis() {
    const ticks = [0, 1, 2, 3, 4].map((step) => {
      const time = Number(this.timeOf(0)) + (step / 4) * Number(this.timeOf(this.count) - this.timeOf(0));
      return make("span", {}, this.spelled(time));
    });
    for (const slider of this.sliders) {
      slider.oninput = () => this.chooseBuckets(this.sliders[0].valueAsNumber, this.sliders[1].valueAsNumber);
    }
    const sliders = make("div", { class: "sliders" }, "from", this.sliders[0], "until", this.sliders[1]);
    return make("div", { class: "lane axis" }, sliders, make("div", { class: "ticks" }, ...ticks));
  }

  /** A click without a drag chooses the lane. @param {PointerEvent} down @param {HTMLElement} track @param {number | null} lane */
  drag(down, track, lane) {
    const { left, width } = track.getBoundingClientRect();
    const bucketAt = (/** @type {PointerEvent} */ event) => Math.max(0, Math.min(this.count - 1, Math.floor(((event.clientX - left) / width) * this.count)));
    let hasMoved = false;
    track.setPointerCapture(down.pointerId);
    track.onpointermove = (event) => {
      hasMoved ||= Math.abs(event.clientX - down.clientX) > 3;
      if (hasMoved) this.chooseBuckets(bucketAt(down), bucketAt(event));
    };
    track.onpointercancel = () => (track.onpointermove = track.onpointerup = null);
    track.onpointerup = (event) => {
      track.onpointermove = track.onpointerup = null;
      if (!hasMoved && lane === null) this.chooseBuckets(0, this.count - 1);
      else if (!hasMoved) this.chooseLane(lane, event.ctrlKey || event.shiftKey || event.metaKey);
    };
  }

  /** @param {number} one @param {number} other */
  chooseBuckets(one, other) {
    const isAll = Math.abs(one - other) === this.count - 1;
    this.choice.buckets = isAll ? null : [Math.min(one, other), Math.max(one, other)];
    this.onChoice();
  }

  /** @param {number | null} lane @param {boolean} isAdding */
  chooseLane(lane, isAdding) {
    const { lanes } = this.choice;
    const wasChosen = lane !== null && lanes.has(lane) && (isAdding || lanes.size === 1);
    if (!isAdding || lane === null) lanes.clear();
    if (lane !== null && wasChosen) lanes.delete(lane);
    else if (lane !== null) lanes.add(lane);
    this.onChoice();
  }

  show() {
    const { lanes, buckets } = this.choice;
    const [first, last] = buckets ?? [0, this.count - 1];
    this.element.style.setProperty("--from", `${(100 * first) / this.count}%`);
    this.element.style.setProperty("--until", `${(100 * (last + 1)) / this.count}%`);
    this.element.classList.toggle("has-lanes", lanes.size > 0);
    this.buttons.forEach((button, place) => button.setAttribute("aria-pressed", `${place === 0 ? lanes.size === 0 : lanes.has(place - 1)}`));
    [first, last].forEach((bucket, side) => {
      this.sliders[side].value = `${bucket}`;
      if (this.data.timeline) this.sliders[side].setAttribute("aria-valuetext", this.spelled(Number(this.timeOf(bucket + side))));
    });
  }

  /** The choice as SQL. Empty if there is none, or if a lane has too many threads to list. */
  condition() {
    const { lanes, buckets } = this.choice;
    const clock = this.data.timeline?.clock;
    const threads = [...lanes].map((lane) => this.data.lanes[lane].condition);
    const parts = buckets ? [`${clock} >= ${this.timeOf(buckets[0])} and ${clock} < ${this.timeOf(buckets[1] + 1)}`] : [];
    if (threads.length > 0) parts.push(threads.length > 1 ? `(${threads.join(" or ")})` : `${threads[0]}`);
    return parts.length === 0 || threads.includes(null) ? "" : `where ${[...this.data.conditions, ...parts].join(" and ")}`;
  }
}
