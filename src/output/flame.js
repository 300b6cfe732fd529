"use strict";

/** @typedef {{element: Element, title: string, name: string, left: number, weight: number, depth: number}} Box */

/** @param {string} id */
const byId = (id) => /** @type {SVGElement} */ (document.querySelector(`#${id}`));
const picture = /** @type {SVGSVGElement} */ (byId("frames").ownerSVGElement);
const [margin, character] = ["margin", "character"].map((name) => Number(byId("frames").dataset[name]));

/** @type {Box[]} */
const boxes = [...byId("frames").querySelectorAll("g")].map((element) => {
  const title = element.children[0].textContent ?? "";
  const { left, weight, depth } = element.dataset;
  const name = title.slice(0, title.lastIndexOf(" ("));
  return { element, title, name, left: Number(left), weight: Number(weight), depth: Number(depth) };
});
let [zoomed, width] = [boxes[0], 0];

/** @param {string} text @param {number} pixels */
function fitted(text, pixels) {
  const [letters, room] = [[...text], Math.floor(pixels / character)];
  if (letters.length <= room) return text;
  return room < 3 ? "" : `${letters.slice(0, room - 1).join("")}…`;
}

/** @param {Box} box @param {number} left @param {number} share */
function draw(box, left, share) {
  const [, rect, text] = box.element.children;
  const full = width - 2 * margin;
  rect.setAttribute("x", `${margin + left * full}`);
  rect.setAttribute("width", `${share * full}`);
  text.setAttribute("x", `${margin + left * full + 3}`);
  text.textContent = fitted(box.name, share * full - 4);
}

/** @param {Box} target */
function zoom(target) {
  /** @param {Box} outer @param {Box} inner */
  const holds = (outer, inner) => outer.left <= inner.left && inner.left + inner.weight <= outer.left + outer.weight;
  [zoomed, width] = [target, picture.getBoundingClientRect().width];
  const whole = Math.max(target.weight, 1);
  for (const box of boxes) {
    const isOuter = box.depth < target.depth;
    const isShown = isOuter ? holds(box, target) : holds(target, box);
    box.element.classList.toggle("hidden", !isShown);
    box.element.classList.toggle("outer", isOuter);
    if (isShown && isOuter) draw(box, 0, 1);
    else if (isShown) draw(box, (box.left - target.left) / whole, box.weight / whole);
  }
  byId("reset").classList.toggle("hidden", target === boxes[0]);
}

/** @param {string} term */
function search(term) {
  /** @param {Box} box */
  const isMatch = (box) => term !== "" && box.depth > 0 && box.name.toLowerCase().includes(term.toLowerCase());
  boxes.forEach((box) => box.element.classList.toggle("match", isMatch(box)));
  // A match above another lies within it, and must not count twice.
  let [covered, end] = [0, 0];
  for (const box of boxes.filter(isMatch).sort((a, b) => a.left - b.left)) {
    covered += Math.max(0, box.left + box.weight - Math.max(end, box.left));
    end = Math.max(end, box.left + box.weight);
  }
  byId("matched").textContent = term ? `Matched ${((100 * covered) / boxes[0].weight).toFixed(2)}%` : "";
}

/** The figures stay whole, and the name gives way. @param {Box} box */
function describe(box) {
  const figures = box.title.slice(box.name.length);
  byId("details").textContent = fitted(box.name, width - 310 - figures.length * character) + figures;
}

const askAndSearch = () => search(prompt("Highlight the frames whose name holds:") ?? "");

for (const box of boxes) {
  box.element.addEventListener("click", () => zoom(box));
  box.element.addEventListener("mouseenter", () => describe(box));
}
byId("reset").addEventListener("click", () => zoom(boxes[0]));
byId("search").addEventListener("click", askAndSearch);
window.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    zoom(boxes[0]);
    search("");
  } else if (event.key === "/" || (event.key === "f" && event.ctrlKey)) {
    event.preventDefault();
    askAndSearch();
  }
});
window.addEventListener("resize", () => zoom(zoomed));
window.addEventListener("scroll", () => {
  byId("head").setAttribute("transform", `translate(0 ${Math.max(0, -picture.getBoundingClientRect().top)})`);
});
picture.removeAttribute("viewBox");
picture.setAttribute("width", "100%");
zoom(boxes[0]);
// The roots of a deep graph are at its bottom.
if (picture.parentNode === document) window.scrollTo(0, picture.getBoundingClientRect().height);
