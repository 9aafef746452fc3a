// The map of the cluster, or of some nodes. Detail decreases with size: named nodes, then a small
// cell for each node, then a tile for each module.
import { h } from "./dom.js";
import { actionList } from "./lists.js";
import { answered, badge, count, findings, headline, linkTo, note, number, panel, toggle }
  from "./parts.js";

/** @typedef {{name: string, health: string, state: string, why: string}} MapNode */
/** @typedef {{name: string, of: string, above: string | null, nodes: MapNode[]}} Module */

const MAX_NAMED_NODES = 128;
const MAX_DRAWN_NODES = 1500;
const MAX_DRAWN_MODULES = 100;
const MAX_NAMED_MODULES = 700;
const LOOSE_NODES = 64; // nodes in no module are drawn in groups of this many
const LATEST_ACTIONS = 5;
const ACTIONS_INTERVAL = 5000;

const WORDS = { fail: "failing", warn: "warning", silent: "silent", ok: "healthy", absent: "absent" };
const TONES = Object.keys(WORDS); // the worst first

const toneOf = (/** @type {MapNode} */ node) =>
  node.state === "absent" ? "absent" : TONES.includes(node.health) ? node.health : "warn";
const isOut = (/** @type {MapNode} */ node) => node.state === "drained" || node.state === "down";
const wouldDrain = (/** @type {MapNode} */ node) => node.state === "would-drain";
const needsLook = (/** @type {MapNode} */ node) =>
  node.health !== "ok" || isOut(node) || wouldDrain(node);

/** @param {any} map The hub's reply. @returns {Module[]} */
function modulesOf(map) {
  return map.modules.flatMap(({ name, above, runs }) => {
    const nodes = runs.flatMap((run) => run.nodes.map((node) => ({ ...run, name: node })));
    if (name) return { name, of: name, above, nodes };
    const groups = [];
    for (let first = 0; first < nodes.length; first += LOOSE_NODES) {
      const some = nodes.slice(first, first + LOOSE_NODES);
      groups.push({ name: some[0].name + (some.length > 1 ? ` – ${some.at(-1).name}` : ""),
        of: some.map((node) => node.name).join(), above: "In no module", nodes: some });
    }
    return groups;
  });
}

/** @param {MapNode[]} nodes */
function tally(nodes) {
  const tones = TONES.map((tone) => [tone, nodes.filter((node) => toneOf(node) === tone).length])
    .filter(([, many]) => many);
  return { tones, out: nodes.filter(isOut).length, would: nodes.filter(wouldDrain).length };
}

/** @param {MapNode[]} nodes */
function stateClass(nodes) {
  return nodes.some(isOut) ? ".out" : nodes.some(wouldDrain) ? ".would" : "";
}

/** @param {string} selector @param {string} href @param {string} label
 * @param {...import("./dom.js").Child} content */
const cell = (selector, href, label, ...content) =>
  h(selector, { href, "aria-label": label, "data-cell": "", "data-key": href, tabindex: -1 },
    content);

/** @param {Module} module */
function moduleLabel(module) {
  const { tones, out, would } = tally(module.nodes);
  const why = module.nodes.find((node) => node.why)?.why;
  return `${module.name}: ${tones.map(([tone, many]) => `${many} ${WORDS[tone]}`).join(", ")}` +
    (out ? `; ${out} out of service` : "") + (would ? `; ${would} would be drained` : "") +
    (why ? `\n${why}` : "");
}

/** @param {Module} module */
function moduleMark(module) {
  const [[tone, many]] = tally(module.nodes).tones;
  return badge(tone, many === module.nodes.length && tone === "ok" ? `${many}`
    : `${many}/${module.nodes.length}`);
}

/** @param {Module} module */
const withNamedNodes = (module) =>
  h("div.module", { "data-key": module.of },
    cell("a.caption", linkTo("nodes", module.of), moduleLabel(module),
      h("b", {}, module.name), moduleMark(module)),
    h("div.tiles", {}, module.nodes.map((node) =>
      cell(`a.tile.${toneOf(node)}${stateClass([node])}`, linkTo("node", node.name),
        `${node.name}: ${WORDS[toneOf(node)]}, ${node.state}${node.why && "\n" + node.why}`,
        h("span", {}, node.name), node.state !== "serving" && h("small", {}, node.state)))));

/** @param {Module} module */
const withSmallNodes = (module) =>
  cell("a.module", linkTo("nodes", module.of), moduleLabel(module),
    h("span.caption", {}, h("b", {}, module.name), moduleMark(module)),
    h("span.dots", {}, module.nodes.map((node) => h(`i.${toneOf(node)}${stateClass([node])}`))));

const shortName = (/** @type {Module} */ module) => module.name.split(" ")[0];

/** @param {Module} module */
function asTile(module) {
  const [[tone, many]] = tally(module.nodes).tones;
  return cell(`a.tile.${tone}${stateClass(module.nodes)}`, linkTo("nodes", module.of),
    moduleLabel(module), h("span", {}, shortName(module)),
    tone !== "ok" && h("small", {}, `${many}/${module.nodes.length}`));
}

/** @param {Module[]} modules */
function picture(modules) {
  const nodes = modules.reduce((sum, module) => sum + module.nodes.length, 0);
  const [scale, draw] =
    nodes <= MAX_NAMED_NODES || modules.length === 1 ? ["named", withNamedNodes]
      : nodes <= MAX_DRAWN_NODES && modules.length <= MAX_DRAWN_MODULES
        ? ["small", withSmallNodes]
        : [modules.length <= MAX_NAMED_MODULES ? "modules" : "dense", asTile];
  const longest = modules.reduce((most, module) => Math.max(most, shortName(module).length), 0);
  const width = longest > 11 ? ".widest" : longest > 5 ? ".wide" : "";
  const groups = new Map();
  for (const module of modules) {
    if (!groups.has(module.above)) groups.set(module.above, []);
    groups.get(module.above).push(draw(module));
  }
  return [
    h(`div.map.${scale}${width}`,
      { "data-grid": "", role: "group", "aria-label": "Map; use the arrow keys" },
      [...groups].map(([above, drawn]) => h("div.group", { "data-key": above ?? "" },
        above && h("h3", {}, above), h("div.row", {}, drawn)))),
    draw === asTile && note("A tile is a module, marked as its worst node. Open one for its nodes."),
  ];
}

/** Node counts by state, which double as the legend.
 * @param {MapNode[]} nodes */
function totals(nodes) {
  const { tones, out, would } = tally(nodes);
  const many = { ok: 0, warn: 0, fail: 0, silent: 0, ...Object.fromEntries(tones) };
  const total = (classes, value, words) =>
    h(value ? "li" : "li.none", {}, h(`i.${classes}`), h("b", {}, number(value)), words);
  return h("ul.totals", {},
    Object.entries(many).map(([tone, value]) => total(tone, value, WORDS[tone])),
    total("out", out, "out of service"), would > 0 && total("would", would, "would be drained"));
}

/** @param {import("./main.js").Page} page @param {string} [of] */
export function mapView(page, of) {
  const feed = page.follow("map", { of }, (map) => map.again);
  // Omit recent actions for a subset of nodes: the hub would have to scan the whole history.
  const latest = of ? null
    : page.follow("history", { limit: LATEST_ACTIONS }, () => ACTIONS_INTERVAL);
  let onlyUnhealthy = false;
  const filter = () => {
    onlyUnhealthy = !onlyUnhealthy;
    page.draw();
  };
  return () => answered(feed, (map) => {
    const modules = modulesOf(map), nodes = modules.flatMap((module) => module.nodes);
    const shown = modules.filter((module) => !onlyUnhealthy || module.nodes.some(needsLook));
    const named = map.modules.filter((module) => module.name).length;
    const failing = nodes.filter((node) => node.health === "fail").length;
    if (nodes.length === 1 && nodes[0].name === of) location.replace(linkTo("node", of));
    page.alarm = failing ? `(${failing} failing) ` : "";
    return [
      headline(!of ? "Cluster" : of.length > 60 ? `${nodes[0].name} – ${nodes.at(-1).name}` : of,
        h("span.note", {}, count(nodes.length, "node"),
          named > 0 && ` in ${count(named, "module")}`),
        map.drain === "on" ? badge("ok", "draining is on")
          : badge("info", map.drain === "off" ? "draining is off" : "dry run: nothing is drained"),
        of && h("a.end", { href: linkTo("history", of) }, "History of these nodes")),
      totals(nodes),
      h("div.columns", {},
        h("div.stack", {},
          panel("Map", toggle("Only modules with problems", onlyUnhealthy, filter),
            shown.length ? picture(shown) : note("No module has a problem.")),
          latest?.data && panel("Latest actions", null, actionList(latest.data.actions))),
        panel("Findings", null, findings(map.findings, "No findings."))),
    ];
  });
}
