// Components that several views use: links, badges, numbers and findings.
import { h } from "./dom.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {import("./hub.js").Feed} Feed */
/** @typedef {{code: string, severity: string, blame: string, summary: string, advice: string,
 *   nodes: string, ranks: string, subject?: string, evidence: Record<string, any>}} Finding */

const MAX_FINDINGS = 100;
const MAX_JOBS = 10;
const TONES = new Set(["ok", "warn", "fail", "silent", "info", "absent"]);
const VERB_TONES = { drain: "fail", relabel: "fail", "give-up": "fail", reboot: "warn",
  outage: "fail", return: "ok", resume: "ok", recovery: "ok" };

/** @param {string} view @param {string | number} [name] */
export const linkTo = (view, name) =>
  `#/${view}${name === undefined ? "" : "/" + encodeURIComponent(name)}`;

export const number = (/** @type {number} */ value) => value.toLocaleString("en");

/** @param {number} value @param {string} noun */
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {string} text @param {number} most */
export const shorten = (text, most) => (text.length > most ? text.slice(0, most) + "…" : text);

export const sentence = (/** @type {string} */ text) => text[0].toUpperCase() + text.slice(1);

/** @param {number} bytes */
export function size(bytes) {
  const units = ["B", "kB", "MB", "GB", "TB", "PB"];
  let unit = 0;
  for (; Math.abs(bytes) >= 1024 && unit < units.length - 1; unit++) bytes /= 1024;
  return `${Number(bytes.toFixed(bytes < 100 ? 1 : 0))} ${units[unit]}`;
}

/** The browser's local time, as 2026-01-31 14:05:09.
 * @param {number} time */
export function stamp(time) {
  const local = new Date(time - new Date(time).getTimezoneOffset() * 60000);
  return isNaN(local) ? String(time) : local.toISOString().slice(0, 19).replace("T", " ");
}

export const when = (/** @type {number} */ time) => h("time", {}, stamp(time));

/** A status badge. It has a symbol and a word, so that it does not rely on colour.
 * @param {string} tone @param {string} word */
export const badge = (tone, word = tone) =>
  h(`span.badge.${TONES.has(tone) ? tone : "info"}`, {}, word);

export const verbBadge = (/** @type {string} */ verb) => badge(VERB_TONES[verb], verb);

export const nodesLink = (/** @type {string} */ hostlist) =>
  h("a.name", { href: linkTo("nodes", hostlist) }, shorten(hostlist, 120));

export const jobLink = (/** @type {string | number} */ job) =>
  h("a.name", { href: linkTo("job", job) }, job);

/** The jobs that a drain's fault hit, with their owners.
 * @param {{jobs?: {job: string, user: string, affected: boolean}[], job_count?: number}} drain */
export const hitJobs = ({ jobs = [], job_count: total }) => jobs.length > 0 &&
  h("p.hit", {}, `The fault hit ${total === 1 ? "job" : "jobs"} `,
    jobs.slice(0, MAX_JOBS).map(({ job, user, affected }, index) =>
      [index > 0 && ", ", jobLink(job), ` (${user}${affected ? "" : ", on other GPUs"})`]),
    total > MAX_JOBS && ` and ${number(total - MAX_JOBS)} more`, ".");

export const note = (/** @type {Child[]} */ ...text) => h("p.note", {}, text);

/** @param {string} title @param {Child} aside @param {...Child} content */
export const panel = (title, aside, ...content) =>
  h("section.panel", { "data-key": title },
    h("div.heading", {}, h("h2", {}, title), aside), content);

/** @param {Child} title @param {...Child} aside */
export const headline = (title, ...aside) => h("div.headline", {}, h("h1", {}, title), aside);

/** @param {string[]} heads @param {{key: string | number, cells: Child[]}[]} rows */
export const table = (heads, rows) =>
  h("div.scroll", {}, h("table", {},
    h("thead", {}, h("tr", {}, heads.map((head) => h("th", { scope: "col" }, head)))),
    h("tbody", {}, rows.map(({ key, cells }) =>
      h("tr", { "data-key": key }, cells.map((cell) => h("td", {}, cell)))))));

/** @param {string} label @param {boolean} pressed @param {() => void} onclick */
export const toggle = (label, pressed, onclick) =>
  h("button", { type: "button", "aria-pressed": String(pressed), onclick }, label);

/** Renders a feed's data with `show`, or else its error or a loading note.
 * @param {Feed} feed @param {(data: any) => Child} show */
export function answered(feed, show) {
  if (feed.data) return show(feed.data);
  return feed.error ? h("p.refusal", { role: "alert" }, sentence(feed.error) + ".")
    : h("p.note", { "aria-busy": "true" }, "Loading…");
}

/** @param {[string, Child][]} pairs Those without a value are left out. */
export const facts = (pairs) =>
  h("dl", {}, pairs.filter(([, value]) => value || value === 0)
    .map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))));

/** @param {string} name @param {string | number} value */
function evidenceValue(name, value) {
  if (name === "jobs" && typeof value === "string")
    return value.split(/[, ]+/).map((job) => [jobLink(job), " "]);
  if (typeof value !== "number") return value;
  return name === "since" ? when(value) : name.endsWith("bytes") ? size(value) : String(value);
}

/** @param {Finding} finding @param {boolean} open Whether its evidence starts expanded. */
function findingCard(finding, open) {
  const evidence = Object.entries(finding.evidence ?? {})
    .map(([name, value]) =>
      [name.replace(/_bytes$/, "").replaceAll("_", " "), evidenceValue(name, value)]);
  return h("li.finding", { "data-key": `${finding.code} ${finding.subject}` },
    h("div.tags", {}, badge(finding.severity), h("code", {}, finding.code),
      finding.nodes && nodesLink(finding.nodes),
      finding.ranks && h("span.name", {},
        `${/[-,]/.test(finding.ranks) ? "ranks" : "rank"} ${shorten(finding.ranks, 80)}`)),
    h("p.summary", {}, finding.summary),
    finding.advice && h("p.advice", {}, finding.advice),
    h("details", { open }, h("summary", {}, "Evidence"),
      facts([["blame", finding.blame], ...evidence])));
}

/** @param {Finding[]} list @param {string} otherwise @param {boolean} open */
export function findings(list, otherwise, open = false) {
  if (!list.length) return note(otherwise);
  return [h("ul.findings", {}, list.slice(0, MAX_FINDINGS).map((one) => findingCard(one, open))),
    list.length > MAX_FINDINGS && note(`And ${number(list.length - MAX_FINDINGS)} more.`)];
}
