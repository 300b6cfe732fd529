/* exported Stacks */

/**
 * @typedef {{runs: number[][], foldedShare: number}} Cells
 *   Each run is a bucket, a lane, and then for each stack its node, its weight, and in a comparison its weight before.
 * @typedef {{clock: string, isInNanoseconds: boolean, first: number, width: number, buckets: number, cells: Cells}} TimelineData
 * @typedef {object} ProfileData
 * @property {string} title
 * @property {string[]} conditions SQL that chooses its event and its recording.
 * @property {string} weightName
 * @property {boolean} isDuration
 * @property {boolean} isComparison
 * @property {Record<string, number>} states The hues of the outermost frames, if those are states.
 * @property {number} unit What a weight of 1 stands for.
 * @property {{label: string, condition: string | null}[]} lanes
 * @property {{names: string[], name: number[], parent: number[]}} nodes Each comes after its parent.
 * @property {Cells} whole
 * @property {TimelineData | null} timeline
 * @typedef {{lanes: Set<number>, buckets: [number, number] | null}} Choice No lanes means all. Both buckets count.
 * @typedef {{name: number, weight: number, before: number, children: () => Frame[]}} Frame
 */

/** The stacks of the chosen samples. */
class Stacks {
  /** @param {ProfileData} data @param {Choice} choice */
  constructor(data, { lanes, buckets }) {
    this.data = data;
    this.cells = buckets && data.timeline ? data.timeline.cells : data.whole;
    /** For each node, the weight of the stacks that end there. */
    this.own = new Float64Array(data.nodes.name.length);
    this.ownBefore = new Float64Array(this.own.length);
    this.weight = 0;
    for (const run of this.cells.runs) {
      if ((lanes.size > 0 && !lanes.has(run[1])) || (buckets && (run[0] < buckets[0] || run[0] > buckets[1]))) continue;
      for (let at = 2; at < run.length; at += data.isComparison ? 3 : 2) {
        this.own[run[at]] += run[at + 1];
        this.weight += run[at + 1];
        if (data.isComparison) this.ownBefore[run[at]] += run[at + 2];
      }
    }
  }

  /** The root, whose children are the outermost functions. @returns {Frame} */
  fromTop() {
    const { name, parent, names } = this.data.nodes;
    const [totals, before] = [this.own.slice(), this.ownBefore.slice()];
    const [firstChild, sibling] = [new Int32Array(totals.length), new Int32Array(totals.length)];
    for (let node = totals.length - 1; node > 0; node--) {
      totals[parent[node]] += totals[node];
      before[parent[node]] += before[node];
      if (totals[node] > 0) [sibling[node], firstChild[parent[node]]] = [firstChild[parent[node]], node];
    }
    /** @param {number} node @returns {Frame} */
    const frame = (node) => ({
      name: name[node],
      weight: totals[node],
      before: before[node],
      children() {
        const children = [];
        for (let child = firstChild[node]; child > 0; child = sibling[child]) children.push(frame(child));
        return children.sort((a, b) => b.weight - a.weight || (names[a.name] < names[b.name] ? -1 : 1));
      },
    });
    return frame(0);
  }

  /** The root, whose children are the functions that ran, and theirs their callers. @returns {Frame} */
  fromBottom() {
    const { name, parent, names } = this.data.nodes;
    /** @param {number} own @param {number[]} pairs For each stack its end, and its next node outwards. @returns {Frame} */
    const frame = (own, pairs) => {
      let [weight, before] = [0, 0];
      for (let at = 0; at < pairs.length; at += 2) {
        weight += this.own[pairs[at]];
        before += this.ownBefore[pairs[at]];
      }
      const children = () => {
        /** @type {Map<number, number[]>} */
        const groups = new Map();
        for (let at = 0; at < pairs.length; at += 2) {
          const node = pairs[at + 1];
          if (node === 0) continue;
          const group = groups.get(name[node]);
          if (group) group.push(pairs[at], parent[node]);
          else groups.set(name[node], [pairs[at], parent[node]]);
        }
        const frames = [...groups].map(([name, pairs]) => frame(name, pairs));
        return frames.sort((a, b) => b.weight - a.weight || (names[a.name] < names[b.name] ? -1 : 1));
      };
      return { name: own, weight, before, children };
    };
    const pairs = [];
    for (let node = 1; node < name.length; node++) if (this.own[node] + this.ownBefore[node] > 0) pairs.push(node, node);
    return frame(0, pairs);
  }

  /** The weight of the stacks that have any of these names. @param {boolean[]} isMatch */
  weightWith(isMatch) {
    const { name, parent } = this.data.nodes;
    const holds = new Uint8Array(name.length);
    let weight = 0;
    for (let node = 1; node < name.length; node++) {
      holds[node] = holds[parent[node]] | Number(isMatch[name[node]]);
      weight += holds[node] * this.own[node];
    }
    return weight;
  }
}
