// The heat map of a step's ranks: a digit for the tenths of its time that each rank has waited.
import { h } from "./dom.js";
import { count, note } from "./parts.js";

const ROW = 32;

/** @param {string} digit @param {Record<string, unknown>} attributes */
const cell = (digit, attributes = {}) =>
  h(`span.heat.${/\d/.test(digit) ? `heat-${digit}` : "absent"}`, attributes, digit);

/** @param {{id: string, restart: number, performance: {waiting: {library: string, size: number,
 *   map: string, ranks_per_cell: number}}}} step */
export function waitingMap(step) {
  const { library, size, map, ranks_per_cell: each } = step.performance.waiting;
  const rows = [];
  [...map].forEach((digit, index) => {
    const first = index * each, last = Math.min(first + each, size) - 1;
    const label = (last > first ? `ranks ${first}-${last}: ` : `rank ${first}: `) +
      (digit === "-" ? "not sampled"
        : `${last > first ? "the least waiting is" : "waited"} ${digit * 10}-${digit * 10 + 10}%`);
    if (index % ROW === 0) rows.push([h("span.first", { "aria-hidden": "true" }, first)]);
    rows.at(-1).push(cell(digit,
      { role: "img", "aria-label": label, title: label, "data-cell": "", tabindex: -1 }));
  });
  return h("div.world", { "data-key": `${step.id} ${step.restart}` },
    h("h3", {}, `Step ${step.id}, ${count(size, "rank")}, in ${library}`),
    each > 1 && note(`Each digit stands for ${each} ranks, and shows the one that waited least.`),
    h("div.heat-map", { "data-grid": "", role: "group", "aria-label": "Waiting; use the arrow keys" },
      rows.map((row) => h("div", {}, row))),
    h("ul.legend", {},
      h("li", {}, cell("0"), "waited under 10% of the time"),
      h("li", {}, cell("9"), "90% or more"),
      map.includes("-") && h("li", {}, cell("-"), "not sampled")),
    note("A low digit among high ones is a rank that the others wait for."));
}
