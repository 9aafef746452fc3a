// A node's readings over time. A point is [time, low, high] and lasts until the next; a time alone
// begins a gap.
import { h } from "./dom.js";
import { facts, note, number, sentence, size, stamp } from "./parts.js";

/** @typedef {{name: string, until: number, points: number[][]}} Reading */
/** @typedef {{from: number, to: number, low: number, high: number}} Stretch */

const WIDTH = 600, HEIGHT = 100;
const CURSOR_STEP = 1 / 60;

const UNITS = { percent: "%", celsius: " °C", watts: " W", mhz: " MHz" };
const SPELLINGS = { ecc: "ECC", gpu: "GPU", pcie: "PCIe", nvlink: "NVLink", nvlinks: "NVLinks" };

/** @param {string} name */
export const titleOf = (name) => sentence(name.replace(/_(bytes|percent|celsius|watts|mhz)$/, "")
  .replaceAll("_", " ").replace(/\b(ecc|gpu|pcie|nvlinks?)\b/g, (word) => SPELLINGS[word]) || "?");

/** @param {string} name @param {number} low @param {number} high */
export function written(name, low, high = low) {
  const one = name.endsWith("_bytes") ? size
    : (value) => number(value) + (UNITS[/_(percent|celsius|watts|mhz)$/.exec(name)?.[1]] ?? "");
  return one(low) === one(high) ? one(low) : `${one(low)} to ${one(high)}`;
}

/** @param {Reading} reading @param {number} from @returns {Stretch[]} */
function stretches({ points, until }, from) {
  return points
    .map(([time, low, high], index) =>
      ({ from: Math.max(time, from), to: points[index + 1]?.[0] ?? until, low, high }))
    .filter((stretch) => stretch.low !== undefined && stretch.to >= from);
}

/** A round number that is at least `value`; for bytes, round in powers of two.
 * @param {string} name @param {number} value */
function ceiling(name, value) {
  const base = name.endsWith("_bytes") ? 2 : 10;
  const step = base ** Math.floor(Math.log(Math.max(value, 1)) / Math.log(base)) / (base === 2 ? 2 : 1);
  return Math.max(Math.ceil(value / step) * step, 1);
}

/** @typedef {{from: number, to: number, cursor: number | null,
 *   point: (cursor: number | null) => void}} Frame The cursor is a fraction of the width. */

/** @param {string} name @param {Stretch[]} parts @param {Frame} frame */
function chart(name, parts, { from, to, cursor, point }) {
  const low = Math.min(...parts.map((part) => part.low));
  const high = Math.max(...parts.map((part) => part.high));
  const top = ceiling(name, high), bottom = Math.min(low, 0);
  const x = (time) => ((time - from) / (to - from) * WIDTH).toFixed(1);
  const y = (value) => ((top - value) / (top - bottom) * HEIGHT).toFixed(1);
  const edge = (side) => parts.map((part, index) =>
    `${parts[index - 1]?.to === part.from ? "L" : "M"}${x(part.from)} ${y(part[side])}H${x(part.to)}`)
    .join("");
  const area = (upper, lower) => parts.map((part) =>
    `M${x(part.from)} ${y(upper(part))}H${x(part.to)}V${y(lower(part))}H${x(part.from)}Z`).join("");

  const time = from + (cursor ?? 1) * (to - from);
  const at = cursor === null ? parts.at(-1)
    : parts.findLast((part) => part.from <= time && time <= part.to);
  const value = at ? written(name, at.low, at.high) : "no data";
  const moveTo = (share) => point(Math.min(Math.max(share, 0), 1));
  const clock = (moment) => stamp(moment).slice(to - from > 43200e3 ? 5 : 11, to - from > 600e3 ? 16 : 19);
  return h("figure.chart", { "data-key": name },
    h("figcaption", {}, h("span", {}, titleOf(name)),
      cursor !== null && h("time", {}, clock(time)), h("b", {}, value)),
    h("div.scale", { "aria-hidden": "true" },
      h("span", {}, written(name, top)), h("span", {}, written(name, bottom))),
    h("svg", {
      viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", tabindex: 0, role: "slider",
      "aria-label": `${titleOf(name)}, ${written(name, low, high)}`,
      "aria-valuenow": Math.round((cursor ?? 1) * 100), "aria-valuetext": `${value} at ${clock(time)}`,
      onpointermove: (event) => {
        const box = event.currentTarget.getBoundingClientRect();
        moveTo((event.clientX - box.left) / box.width);
      },
      onkeydown: (event) => {
        const move = { ArrowLeft: -CURSOR_STEP, ArrowRight: CURSOR_STEP, Home: -1, End: 1 }[event.key];
        if (!move || event.altKey) return;
        event.preventDefault();
        moveTo((cursor ?? 1) + move);
      },
      onpointerleave: () => point(null),
      onblur: () => point(null),
    },
    h("path.rules", { d: [0, HEIGHT / 2, HEIGHT].map((level) => `M0 ${level}H${WIDTH}`).join("") }),
    h("path.under", { d: area((part) => part.low, () => bottom) }),
    h("path.band", { d: area((part) => part.high, (part) => part.low) }),
    h("path.trace", { d: edge("low") + edge("high") }),
    cursor !== null && h("path.cursor", { d: `M${x(time)} 0V${HEIGHT}` })),
    h("div.times", { "aria-hidden": "true" },
      [from, (from + to) / 2, to].map((moment) => h("span", {}, clock(moment)))));
}

/** Readings that changed get a chart, and the others a line each.
 * @param {{readings: Reading[], now: number}} answer
 * @param {number} span
 * @param {Pick<Frame, "cursor" | "point">} pointer */
export function charts({ readings, now }, span, pointer) {
  const first = Math.min(...readings.map((reading) => reading.points[0][0]));
  const heard = Math.max(...readings.map((reading) => reading.until));
  const from = Math.max(now - span, first);
  const frame = { ...pointer, from, to: Math.max(heard > from ? heard : now, from + 1000) };
  const all = readings.map((reading) => [reading.name, stretches(reading, from)])
    .filter(([, parts]) => parts.length);
  if (!all.length) return note("The node has sent no readings in this time.");
  const moves = ([name, parts]) => name === "memory_available_bytes" ||
    parts.some((part) => part.low !== parts[0].high || part.high !== parts[0].low);
  const steady = all.filter((reading) => !moves(reading));
  return [
    h("div.charts", {}, all.filter(moves).map(([name, parts]) => chart(name, parts, frame))),
    steady.length > 0 && h("div.steady", {}, h("h3", {}, "Unchanged in this time"),
      facts(steady.map(([name, parts]) => [titleOf(name), written(name, parts[0].low)]))),
  ];
}
