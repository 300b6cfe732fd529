"use strict";

const byId = (id) => document.getElementById(id);
const { margin, width, character } = byId("frames").dataset;
const frames = [...byId("frames").children].map((element) => {
  const title = element.firstElementChild.textContent;
  const { left, weight, depth } = element.dataset;
  const name = title.slice(0, title.lastIndexOf(" ("));
  return { element, title, name, left: Number(left), weight: Number(weight), depth: Number(depth) };
});

function draw(frame, left, share) {
  const [, rect, text] = frame.element.children;
  const full = width - 2 * margin;
  const x = Number(margin) + left * full;
  const room = Math.floor((share * full - 4) / character);
  const letters = [...frame.name];
  rect.setAttribute("x", x);
  rect.setAttribute("width", share * full);
  text.setAttribute("x", x + 3);
  if (letters.length <= room) text.textContent = frame.name;
  else text.textContent = room < 3 ? "" : `${letters.slice(0, room - 1).join("")}…`;
}

function zoom(target) {
  const holds = (outer, inner) => outer.left <= inner.left && inner.left + inner.weight <= outer.left + outer.weight;
  for (const frame of frames) {
    const isOuter = frame.depth < target.depth;
    const isShown = isOuter ? holds(frame, target) : holds(target, frame);
    frame.element.classList.toggle("hidden", !isShown);
    frame.element.classList.toggle("outer", isOuter);
    if (isShown && isOuter) draw(frame, 0, 1);
    else if (isShown) draw(frame, (frame.left - target.left) / target.weight, frame.weight / target.weight);
  }
  byId("reset").classList.toggle("hidden", target === frames[0]);
}

function search(term) {
  const isMatch = (frame) => term !== "" && frame.depth > 0 && frame.name.toLowerCase().includes(term.toLowerCase());
  frames.forEach((frame) => frame.element.classList.toggle("match", isMatch(frame)));
  // A match above another lies within it, and must not count twice.
  let [covered, end] = [0, 0];
  for (const frame of frames.filter(isMatch).sort((a, b) => a.left - b.left)) {
    covered += Math.max(0, frame.left + frame.weight - Math.max(end, frame.left));
    end = Math.max(end, frame.left + frame.weight);
  }
  byId("matched").textContent = term ? `Matched ${((100 * covered) / frames[0].weight).toFixed(2)}%` : "";
}

const askAndSearch = () => search(prompt("Highlight the frames whose name holds:") ?? "");

for (const frame of frames) {
  frame.element.addEventListener("click", () => zoom(frame));
  frame.element.addEventListener("mouseenter", () => (byId("details").textContent = frame.title));
}
byId("reset").addEventListener("click", () => zoom(frames[0]));
byId("search").addEventListener("click", askAndSearch);
window.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    zoom(frames[0]);
    search("");
  } else if (event.key === "/" || (event.key === "f" && event.ctrlKey)) {
    event.preventDefault();
    askAndSearch();
  }
});
