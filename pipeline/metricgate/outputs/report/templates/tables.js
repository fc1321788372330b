"use strict";
const STATUSES = ["fail", "worse", "warn", "waived", "not proved", "skip", "pass", "better"];
const PRINTED = 100; // as in paper.css
const FILTERED_FROM = 13;
const byText = new Intl.Collator("en", { numeric: true }).compare;
const count = (number) => number.toLocaleString("en");
const plain = (text) => text.normalize().trim().replace(/\s+/g, " ").toLowerCase();

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Null, for an empty or undefined cell, sorts last in both directions.
function sortKey(text, kind) {
  if (!text) return null;
  if (kind === "text") return text;
  if (kind === "status") return STATUSES.indexOf(text);
  const value = parseFloat(text.replace(/^[^\d-]+|,/g, ""));
  return Number.isNaN(value) ? null : value;
}

function sorted(rows, header, sign) {
  const kind = header.className;
  const compare = kind === "text" ? byText : (a, b) => a - b;
  const keyed = rows.map((row) => [sortKey(row.cells[header.cellIndex].textContent.trim(), kind), row]);
  keyed.sort(([a], [b]) => (a === null || b === null ? (a === null) - (b === null) : sign * compare(a, b)));
  return keyed.map(([, row]) => row);
}

function orderInWords(header, sign) {
  const [up, down] = { text: ["A to Z", "Z to A"], status: ["worst first", "best first"] }[header.className]
    ?? ["lowest first", "highest first"];
  return `by ${header.textContent.trim()}, ${sign > 0 ? up : down}`;
}

// For "north" or "region=north": that slice, then its crosses, then "region=northeast".
function matching(rows, wanted) {
  const ranks = [[], [], []];
  for (const row of rows) {
    const texts = [...row.querySelectorAll(".text, .status")].map((cell) => plain(cell.textContent));
    const names = (text) => text === wanted || text.slice(text.indexOf("=") + 1) === wanted;
    if (texts.some(names)) ranks[0].push(row);
    else if (texts.some((text) => text.split(", ").some(names))) ranks[1].push(row);
    else if (texts.some((text) => text.includes(wanted))) ranks[2].push(row);
  }
  return ranks;
}

function enliven(listing) {
  const [above, scroll, body] = [".above", ".scroll", "tbody"].map((x) => listing.querySelector(x));
  const order = listing.querySelector(".order");
  const filter = make("input", { type: "search", placeholder: "Filter rows", ariaLabel: "Filter rows" });
  const matches = make("p", { className: "matches", role: "status" });
  const [stored, total] = [[...body.rows], Number(listing.dataset.total)];
  let [rows, words] = [stored, order.textContent];

  function show(exactFirst) {
    const wanted = plain(filter.value);
    let shown = rows;
    order.textContent = words;
    matches.textContent = "";
    if (wanted) {
      const ranked = matching(rows, wanted).flat();
      const found = new Set(ranked);
      shown = rows.filter((row) => found.has(row));
      if (exactFirst && ranked.some((row, at) => row !== shown[at])) {
        shown = ranked;
        order.textContent = `exact matches first${words && `, then ${words}`}`;
      }
      const among = rows.length < total ? " on this page" : "";
      matches.textContent = `Filtered by “${filter.value.trim()}”: ${count(shown.length)} of ${count(rows.length)} rows${among}.`;
    }
    body.replaceChildren(...shown);
    scroll.scrollTop = 0;
    const onPaper = listing.querySelector(".on-paper");
    if (onPaper) {
      const all = wanted ? `${count(shown.length)} matches` : `${count(total)} rows`;
      onPaper.textContent = shown.length > PRINTED ? `Only the first ${PRINTED} of ${all} are printed.` : "";
    }
  }

  for (const header of listing.querySelectorAll("th:not(.aside)")) {
    const onclick = () => {
      const sign = header.ariaSort === "ascending" ? -1 : 1;
      for (const other of header.parentNode.cells) other.ariaSort = null;
      header.ariaSort = sign > 0 ? "ascending" : "descending";
      [rows, words] = [sorted(stored, header, sign), orderInWords(header, sign)];
      show(false);
    };
    header.append(make("button", { onclick }, ...header.childNodes));
  }
  filter.oninput = () => show(true);
  if (rows.length >= FILTERED_FROM) above.append(filter, matches);
}

function offerMetrics(choice) {
  const [holder, ...templates] = choice.children;
  const listings = [holder, ...templates.map((each) => each.content)].map((x) => x.firstElementChild);
  const select = make("select", {}, ...[...choice.children].map((x) => new Option(x.dataset.metric)));
  const label = make("label", {}, "Metric ", select);
  select.onchange = () => {
    const [typed, next] = [holder.querySelector("input")?.value, listings[select.selectedIndex]];
    holder.replaceChildren(next);
    if (!next.querySelector("th button")) enliven(next);
    next.querySelector("h4").after(label);
    const filter = next.querySelector("input");
    if (filter) Object.assign(filter, { value: typed ?? "" }).oninput();
    select.focus();
  };
  if (templates.length) holder.querySelector("h4").after(label);
}

document.querySelectorAll(".sortable").forEach(enliven);
document.querySelectorAll(".choice").forEach(offerMetrics);
