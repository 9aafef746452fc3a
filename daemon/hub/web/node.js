// The node view: findings, readings, checks and past.
import { charts, titleOf, written } from "./chart.js";
import { h } from "./dom.js";
import { answered, badge, facts, findings, headline, linkTo, nodesLink, note, panel, table, toggle,
  verbBadge, when } from "./parts.js";

const HOUR = 3600e3;
const SPANS = { "1 h": HOUR, "6 h": 6 * HOUR, "1 day": 24 * HOUR, "7 days": 168 * HOUR };
const POLL_INTERVAL = 5000;

/** @param {any} node */
const stateOf = (node) => (node.drained ? "drained" : node.down ? "down" : node.absent ? "absent"
  : node.would_drain ? "would be drained" : "serving");

/** @param {{name: string, status: string, detail: string}[]} checks */
function checkTable(checks) {
  const ran = checks.filter((check) => check.status !== "skipped");
  const skipped = checks.filter((check) => check.status === "skipped");
  ran.sort((a, b) => (a.status === "ok") - (b.status === "ok"));
  if (!checks.length) return note("The node has never reported.");
  return [
    table(["Check", "Status", "Detail"], ran.map(({ name, status, detail }) =>
      ({ key: name, cells: [h("span.name", {}, name), badge(status), detail] }))),
    skipped.length > 0 && note(`Skipped: ${skipped.map((check) => check.name).join(", ")}.`),
  ];
}

/** A row for each quantity, and a column for each GPU.
 * @param {Record<string, number>} readings */
function gpuPanel(readings = {}) {
  const names = Object.keys(readings).map((name) => /^gpu(\d+)\/(.+)/.exec(name)).filter(Boolean);
  const indexes = [...new Set(names.map((parts) => Number(parts[1])))].sort((a, b) => a - b);
  const cell = (index, quantity) => {
    const value = readings[`gpu${index}/${quantity}`];
    return value === undefined ? "–" : written(quantity, value);
  };
  return indexes.length > 0 && panel("GPUs", null, table(["GPU", ...indexes.map(String)],
    [...new Set(names.map((parts) => parts[2]))].map((quantity) => ({ key: quantity,
      cells: [titleOf(quantity.replace(/^gpu_/, "")), ...indexes.map((index) => cell(index, quantity))] }))));
}

/** @param {{time: number, text: string, verb?: string}[]} past */
const pastList = (past) => (past.length
  ? h("ol.past", {}, [...past].reverse().map(({ time, text, verb }) =>
    h("li", { "data-key": time }, h("div.tags", {}, when(time), verb && verbBadge(verb)),
      h("p", {}, text))))
  : note("No changes recorded."));

/** @param {import("./main.js").Page} page @param {string} name */
export function nodeView(page, name = "") {
  const feed = page.follow("node", { name }, () => POLL_INTERVAL);
  const readings = page.follow("readings", { name }, () => POLL_INTERVAL);
  let span = SPANS["1 day"], cursor = null;
  const point = (share) => {
    if (share === cursor) return;
    cursor = share;
    // Defer the redraw: it can blur a chart, whose handler would re-enter this function.
    queueMicrotask(() => page.draw());
  };
  const spans = () => h("div.choices", { role: "group", "aria-label": "Time range" },
    Object.entries(SPANS).map(([label, length]) => toggle(label, span === length, () => {
      span = length;
      page.draw();
    })));
  return () => answered(feed, (node) => [
    headline(node.name, badge(node.absent ? "absent" : node.health),
      h("span.note", {}, stateOf(node)),
      h("a.end", { href: linkTo("history", node.name) }, "History of this node")),
    h("div.about", {}, facts([
      ["Module", node.module && nodesLink(node.module)],
      ["Last report", node.heard && when(node.heard)],
      ["Daemon", node.version],
      ["Returns, if it keeps passing", node.returns && when(node.returns)],
      ["Muted until", node.muted_until && when(node.muted_until)],
      ["Reason in Slurm", node.reason],
    ])),
    h("div.columns", {},
      h("div.stack", {},
        panel("Readings", spans(), answered(readings, (data) => charts(data, span, { cursor, point }))),
        gpuPanel(node.readings),
        panel("Checks", null, checkTable(node.checks))),
      h("div.stack", {},
        panel("Findings", null, findings(node.findings, "No findings.")),
        panel("Past", null, pastList(node.past)))),
  ]);
}
