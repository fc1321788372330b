// Paper does not scroll, so columns that are too many for A4 continue in another table below.
const PAPER_WIDTH = 108; // in digits, with two more for the gap between columns
const WRAPPED_WIDTH = 22;

function columnWidths(rows) {
  const [heads, ...body] = rows.filter((row) => !row.querySelector(".between"));
  return [...heads.cells].map((head, at) => {
    const word = Math.max(...head.textContent.split(head.querySelector("wbr") ? /[\s_]/ : /\s/).map((each) => each.length));
    const cell = Math.max(0, ...body.map((row) => row.cells[at].textContent.trim().length));
    const widths = { text: Math.min(cell, WRAPPED_WIDTH), status: cell + 5, aside: cell * 0.8 };
    return 2 + Math.max(Math.min(word, WRAPPED_WIDTH), widths[head.className] ?? cell);
  });
}

// The columns' positions in runs that fit. Each run starts with the keys.
function columnRuns(rows, keyCount) {
  const widths = columnWidths(rows);
  const keys = [...widths.keys()].slice(0, keyCount);
  const runs = [[...keys]];
  for (let at = keyCount; at < widths.length; at++) {
    const together = rows[0].cells[at + 1]?.className === "aside" ? [at, ++at] : [at];
    const needed = [...runs.at(-1), ...together].reduce((sum, each) => sum + widths[each], 0);
    if (needed > PAPER_WIDTH && runs.at(-1).length > keyCount) runs.push([...keys]);
    runs.at(-1).push(...together);
  }
  return runs;
}

function splitForPaper(listing) {
  const table = listing.querySelector("table");
  const rows = [...table.rows].slice(0, 1 + PRINTED);
  const runs = columnRuns(rows, Number(listing.dataset.keys));
  if (runs.length === 1) return;
  for (const run of runs) {
    const [heads, ...body] = rows.map((row) =>
      make("tr", {}, ...run.flatMap((at) => row.cells[at]?.cloneNode(true) ?? [])));
    table.before(make("table", { className: "part" }, make("thead", {}, heads), make("tbody", {}, ...body)));
  }
}

const joinAgain = () => document.querySelectorAll(".part").forEach((part) => part.remove());
addEventListener("afterprint", joinAgain);
addEventListener("beforeprint", () => {
  joinAgain();
  document.querySelectorAll(":not(#checks) > .listing").forEach(splitForPaper);
});
