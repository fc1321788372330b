"use strict";
const STATUSES = ["fail", "warn", "skip", "pass"];
const byText = new Intl.Collator("en", { numeric: true }).compare;

// Null, for an empty or undefined cell, sorts last in both directions.
function sortKey(text, kind) {
  if (!text) return null;
  if (kind === "text") return text;
  if (kind === "status") return STATUSES.indexOf(text);
  const value = parseFloat(text.replace(/^[^\d-]+|,/g, ""));
  return Number.isNaN(value) ? null : value;
}

function sortBy(header, body, rows) {
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of header.parentNode.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const compare = header.className === "text" ? byText : (a, b) => a - b;
  const keyed = rows.map((row) => ({
    row,
    key: sortKey(row.cells[header.cellIndex].textContent.trim(), header.className),
  }));
  keyed.sort((a, b) =>
    a.key === null || b.key === null
      ? (a.key === null) - (b.key === null)
      : sign * compare(a.key, b.key),
  );
  body.replaceChildren();
  for (const { row } of keyed) body.append(row);
}

function addFilter(listing, rows) {
  const input = document.createElement("input");
  Object.assign(input, { type: "search", placeholder: "Filter rows", ariaLabel: "Filter rows" });
  input.addEventListener("input", () => {
    const wanted = input.value.toLowerCase();
    const holds = (cell) => cell.textContent.toLowerCase().includes(wanted);
    for (const row of rows) row.hidden = ![...row.cells].some(holds);
  });
  listing.querySelector(".above").append(input);
}

for (const listing of document.querySelectorAll(".sortable")) {
  const body = listing.querySelector("tbody");
  const rows = [...body.rows];
  for (const header of listing.querySelectorAll("th:not(.aside)")) {
    const button = document.createElement("button");
    button.append(...header.childNodes);
    button.addEventListener("click", () => sortBy(header, body, rows));
    header.append(button);
  }
  if (listing.classList.contains("long")) addFilter(listing, rows);
}
