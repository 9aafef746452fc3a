// A world's ranks, one letter each, as `rollcall watch` draws them.
import { h } from "./dom.js";
import { count, note, shorten } from "./parts.js";

const MAX_CELLS = 1024;
const ROW = 32;

// The letters of `rollcall watch`, in rising order of significance.
const SYMBOLS = new Map([
  ["o", ["ok", "looping through MPI or NCCL calls"]],
  [".", ["ok", "computing"]],
  ["C", ["warn", "stuck in a collective"]],
  ["R", ["warn", "stuck in a receive"]],
  ["S", ["warn", "stuck in a send"]],
  ["W", ["warn", "stuck in a wait"]],
  ["M", ["warn", "stuck in another MPI call"]],
  ["p", ["warn", "polling without progress"]],
  ["I", ["info", "in MPI_Init"]],
  ["J", ["info", "waiting in a rendezvous"]],
  ["F", ["info", "in or past MPI_Finalize or ncclCommDestroy"]],
  ["z", ["info", "asleep"]],
  ["G", ["info", "waiting for its GPU to start a call"]],
  ["L", ["warn", "waiting for its data loader"]],
  ["?", ["silent", "no data from its node"]],
  ["T", ["fail", "stopped"]],
  ["D", ["fail", "blocked in the kernel"]],
  ["X", ["fail", "dead"]],
]);
const LETTERS = [...SYMBOLS.keys()];

/** @param {string} text Such as "4-5,12". @returns {number[][]} */
const rangesOf = (text) => text.split(",").filter(Boolean)
  .map((range) => range.split("-").map(Number)).map(([first, last = first]) => [first, last]);

/** @param {string} letter @param {string} classes @param {Record<string, unknown>} attributes */
const symbol = (letter, classes = "", attributes = {}) =>
  h(`span.rank.${SYMBOLS.get(letter)?.[0] ?? "silent"}${classes}`, attributes, letter);

/** @param {{name: string, step: string, size: number, tracked: boolean, states: string,
 *   groups: {ranks: string, state: string, text: string}[]}} world
 * @param {import("./parts.js").Finding[]} findings Those about this world. */
export function rankMap(world, findings) {
  const { states } = world;
  const culprits = findings.flatMap((finding) => rangesOf(finding.ranks));
  let each = 1;
  while (states.length > each * MAX_CELLS) each *= 2;
  const rows = [], used = new Set();
  for (let first = 0; first < states.length; first += each) {
    const some = states.slice(first, first + each), last = first + some.length - 1;
    const letter = LETTERS.findLast((known) => some.includes(known)) ?? "?";
    const named = culprits.some(([low, high]) => low <= last && first <= high);
    const label = `${last > first ? `ranks ${first}-${last}` : `rank ${first}`}: ` +
      SYMBOLS.get(letter)[1] + (named ? "; named in a finding" : "");
    if (first / each % ROW === 0) rows.push([h("span.first", { "aria-hidden": "true" }, first)]);
    rows.at(-1).push(symbol(letter, named ? ".culprit" : "",
      { role: "img", "aria-label": label, "data-cell": "", tabindex: -1 }));
    used.add(letter);
  }
  return h("div.world", { "data-key": world.name },
    h("h3", {}, `Step ${world.step}, ${count(world.size, "rank")}`),
    !world.tracked && note("MPI progress is not tracked."),
    each > 1 && note(`Each letter stands for ${each} ranks, and shows the most significant state.`),
    h("div.ranks", { "data-grid": "", role: "group", "aria-label": "Ranks; use the arrow keys" },
      rows.map((row) => h("div", {}, row))),
    h("ul.legend", {}, LETTERS.filter((letter) => used.has(letter))
      .map((letter) => h("li", {}, symbol(letter), SYMBOLS.get(letter)[1])),
    culprits.length > 0 && h("li", {}, h("span.rank.culprit"), "named in a finding")),
    h("ul.groups", {}, world.groups.map((group) => h("li", {}, symbol(group.state),
      h("span", {}, h("b.name", {}, shorten(group.ranks, 60)), " ", group.text)))));
}
