// The inventory view: the nodes that are alike in the chosen fields, and their latest changes.
import { h } from "./dom.js";
import { answered, count, headline, linkTo, nodesLink, note, number, panel, shorten, table, toggle,
  when } from "./parts.js";

const FIELDS = new Map(Object.entries({
  kernel: "Kernel", bios: "BIOS", microcode: "Microcode", fabric_firmware: "Fabric firmware",
  gpu_driver: "GPU driver", memory: "Memory", product: "Product", cpus: "CPUs", gpus: "GPUs",
  gpu_model: "GPU model", gpu_vbios: "GPU VBIOS", gpu_power_limit: "GPU power limit",
  gpu_link_width: "GPU link width", ports: "Fabric ports", port_rate: "Port rate",
  ethernet_rate: "Ethernet rate" }));
const USUAL_FIELDS = [...FIELDS.keys()].slice(0, 6);
const POLL_INTERVAL = 30000;
const MAX_GROUPS = 200;
const MAX_CHANGES = 3;

const titleOf = (/** @type {string} */ field) => FIELDS.get(field) ?? field;

/** @param {any} group */
const changeList = ({ changes, nodes }) => (changes.length ? h("ul", {},
  changes.slice(0, MAX_CHANGES).map((change) => h("li", {}, when(change.time),
    ` ${titleOf(change.field)} was `, h("span.name", {}, shorten(change.from ?? "unknown", 80)),
    change.nodes !== nodes && [" on ", nodesLink(change.nodes)])),
  changes.length > MAX_CHANGES && h("li.note", {}, `And ${changes.length - MAX_CHANGES} more.`))
  : h("span.note", {}, "no change seen"));

/** A value that differs from the largest group's is marked.
 * @param {{fields: string[], groups: any[]}} inventory */
function groupTable({ fields, groups }) {
  const value = (group, field) => h(
    group.reported && group.values[field] !== groups[0].values[field] ? "mark.name" : "span.name",
    {}, shorten(group.values[field] ?? "–", 120));
  return [
    table(["Nodes", "Count", ...fields.map(titleOf), "Last changed"],
      groups.slice(0, MAX_GROUPS).map((group) => ({ key: group.nodes, cells: [
        nodesLink(group.nodes), number(group.count), ...fields.map((field) => value(group, field)),
        group.reported ? changeList(group) : h("span.note", {}, "never reported")] }))),
    groups.length > MAX_GROUPS &&
      note(`And ${count(groups.length - MAX_GROUPS, "more group")}. Choose fewer fields.`),
  ];
}

/** @param {import("./main.js").Page} page @param {string} [asked] Fields, separated by commas. */
export function inventoryView(page, asked) {
  let chosen = asked ? asked.split(",") : USUAL_FIELDS;
  const follow = (replaced) =>
    page.follow("inventory", { fields: chosen.join() }, () => POLL_INTERVAL, replaced);
  let feed = follow();
  const flip = (flipped) => {
    const wanted = [...FIELDS.keys()].filter((field) => chosen.includes(field) !== (field === flipped));
    if (!wanted.length) return;
    chosen = wanted;
    feed = follow(feed);
    history.replaceState(null, "", linkTo("inventory", chosen.join()));
    page.draw();
  };
  return () => [
    headline("Inventory"),
    h("div.choices.about", { role: "group", "aria-label": "Fields" }, [...FIELDS].map(
      ([field, title]) => toggle(title, chosen.includes(field), () => flip(field)))),
    h("div.inventory", {}, panel("Nodes that are alike",
      h("span.note", {}, "Values that differ from the first row's are marked."),
      answered(feed, groupTable))),
  ];
}
