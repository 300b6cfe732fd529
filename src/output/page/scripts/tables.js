/* global make */

/** NULL comes last either way. @param {HTMLTableElement} table @param {HTMLTableCellElement} head */
function sortBy(table, head) {
  const isNumber = head.classList.contains("number");
  const before = head.getAttribute("aria-sort");
  const isDescending = before === null ? isNumber : before === "ascending";
  table.querySelectorAll("th").forEach((other) => other.removeAttribute("aria-sort"));
  head.setAttribute("aria-sort", isDescending ? "descending" : "ascending");
  const collator = new Intl.Collator("en", { numeric: true });
  const rows = [...table.tBodies[0].rows].map((row) => {
    const cell = row.cells[head.cellIndex];
    return { row, isNull: cell.classList.contains("null"), value: Number(cell.dataset.value), text: cell.textContent ?? "" };
  });
  rows.sort((a, b) => {
    if (a.isNull || b.isNull) return Number(a.isNull) - Number(b.isNull);
    // Addresses have more digits than a number holds, and as many as each other where that matters.
    const order = isNumber ? a.value - b.value || Number(a.text > b.text) - Number(a.text < b.text) : collator.compare(a.text, b.text);
    return isDescending ? -order : order;
  });
  table.tBodies[0].append(...rows.map(({ row }) => row));
}

for (const table of document.querySelectorAll("table")) {
  if (table.classList.contains("sortable")) {
    for (const head of table.querySelectorAll("th")) {
      head.replaceChildren(make("button", { type: "button" }, head.textContent ?? ""));
      head.addEventListener("click", () => sortBy(table, head));
    }
  }
  // Long code starts at its hottest line.
  const shareOf = (/** @type {HTMLElement} */ cell) => Number(cell.dataset.value);
  const hottest = [...table.querySelectorAll("td")].filter((cell) => cell.matches(".listing .share")).sort((a, b) => shareOf(b) - shareOf(a))[0];
  if (hottest && table.parentElement) table.parentElement.scrollTop = hottest.offsetTop - table.parentElement.clientHeight / 2;
}
