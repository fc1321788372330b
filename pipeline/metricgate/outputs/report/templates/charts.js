const GAP = 14;

// A chart shows the rows of the table behind it, so the two cannot disagree.
function makeReadable(chart) {
  const table = chart.parentNode.querySelector(".behind table");
  if (!table) return;
  const rows = table.tBodies[0].rows;
  const places = JSON.parse(chart.dataset.places).slice(0, rows.length);
  const mark = make("span", { className: "mark", hidden: true });
  const tip = make("dl", { className: "reading tip", role: "status" });
  let [current, slider] = [0, null];

  function write(at, list) {
    const pairs = [...rows[at].cells].map((cell) => [table.rows[0].cells[cell.cellIndex], cell].map((x) => x.textContent.trim()));
    const filled = pairs.filter(([, text]) => text);
    list.replaceChildren(...filled.map(([term, text]) => make("div", {}, make("dt", {}, term), make("dd", {}, text))));
    return filled.map((pair) => pair.join(" ")).join(", ");
  }

  function point(at) {
    const [x, y] = places[(current = at)];
    mark.hidden = false;
    mark.className = `mark ${x === null ? "row" : y === null ? "column" : "dot"}`;
    mark.style.left = x === null ? "" : `${x / 10}%`;
    mark.style.top = y === null ? "" : `${y / 10}%`;
  }

  function show(at) {
    point(at);
    write(at, tip);
    const [x, y] = [(places[at][0] ?? 1000) / 1000, (places[at][1] ?? 0) / 1000];
    // It stands off the mark towards the chart's middle, and stays within the figure.
    const left = chart.offsetLeft + chart.offsetWidth * x + (x > 0.5 ? -GAP - tip.offsetWidth : GAP);
    const top = chart.offsetTop + chart.offsetHeight * y + (y > 0.5 ? -GAP - tip.offsetHeight : GAP);
    const room = chart.parentNode.clientWidth - tip.offsetWidth;
    Object.assign(tip.style, { left: `${Math.max(0, Math.min(left, room))}px`, top: `${top}px` });
  }

  function rest() {
    tip.replaceChildren();
    if (slider) point(slider.valueAsNumber);
    else mark.hidden = true;
  }

  function nearest({ clientX, clientY }) {
    const box = chart.getBoundingClientRect();
    const gap = (place, start, size, at) => (place === null ? 0 : start + (size * place) / 1000 - at);
    const distances = places.map(([x, y]) =>
      Math.hypot(gap(x, box.left, box.width, clientX), gap(y, box.top, box.height, clientY)));
    return distances.indexOf(Math.min(...distances));
  }

  function step(event) {
    const moves = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1, PageDown: 10, PageUp: -10, Home: -Infinity, End: Infinity };
    if (event.key === "Escape") rest();
    if (!(event.key in moves) || event.altKey || event.metaKey) return;
    event.preventDefault();
    show(Math.max(0, Math.min(current + moves[event.key], places.length - 1)));
  }

  if (!places.length) return;
  chart.append(mark);
  chart.after(tip);
  Object.assign(chart, { tabIndex: 0, onfocus: () => show(current), onblur: rest, onkeydown: step });
  chart.ariaDescription = "The arrow keys step through the values.";
  chart.onpointermove = chart.onpointerdown = (event) => show(nearest(event));
  chart.onpointerleave = (event) => event.pointerType === "touch" || rest();

  if (chart.dataset.control) {
    const figures = make("dl", { className: "reading figures-now" });
    slider = make("input", { type: "range", max: places.length - 1, value: chart.dataset.start });
    slider.oninput = () => {
      slider.ariaValueText = write(slider.valueAsNumber, figures);
      rest();
    };
    tip.after(make("label", { className: "control" }, chart.dataset.control, slider), figures);
    slider.oninput();
  }
}

document.querySelectorAll(".chart").forEach(makeReadable);
