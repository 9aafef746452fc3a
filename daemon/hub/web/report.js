// The report view: what waits for a person, and what happened in a period.
import { h } from "./dom.js";
import { answered, badge, count, findings, headline, jobLink, linkTo, nodesLink, note, number, panel,
  table, toggle, when } from "./parts.js";

const DAY = 86400e3;
const PERIODS = new Map([["1", "1 day"], ["3", "3 days"], ["7", "7 days"], ["30", "30 days"],
  ["365", "1 year"]]);
const POLL_INTERVAL = 60000;
const MAX_ROWS = 100;

/** @param {number} seconds */
const hours = (seconds) => (seconds > 0 && seconds < 360 ? "< 0.1"
  : (seconds / 3600).toLocaleString("en", { minimumFractionDigits: 1, maximumFractionDigits: 1 }));

/** @param {number} time In milliseconds. */
const duration = (time) => (time < 120e3 ? `${Math.round(time / 1e3)} s`
  : time < 7200e3 ? `${Math.round(time / 60e3)} min` : `${hours(time / 1e3)} h`);

/** @param {{code: string | null, dry_run?: boolean}} row */
const cause = (row) => h("div.tags", {}, h("span.name", {}, row.code ?? "all findings"),
  row.dry_run && badge("info", "dry run"));

/** @param {string[]} heads @param {any[]} rows @param {(row: any) => any[]} cells
 * @param {string} otherwise @param {number} total */
const rowTable = (heads, rows, cells, otherwise, total = rows.length) => (rows.length
  ? [table(heads, rows.slice(0, MAX_ROWS).map((row, key) => ({ key, cells: cells(row) }))),
    total > MAX_ROWS && note(`And ${number(total - MAX_ROWS)} more.`)]
  : note(otherwise));

/** @param {any} would */
const dryRunPanel = (would) => would.count > 0 && panel("What draining would have done", null,
  h("p", {}, `It would have taken ${count(would.count, "node")} out of service for `,
    `${hours(would.node_seconds)} node-hours: `, nodesLink(would.nodes)),
  h("p", {}, `Of ${count(would.jobs, "job")} that started there meanwhile and have ended, `,
    `${number(would.failed_jobs)} failed.`));

/** @param {any} report */
const sections = (report) => h("div.columns.even", {},
  h("div.stack", {},
    panel("Waiting for a person", null, findings(report.waiting, "Nothing waits for a person.")),
    panel("Came back by itself", null,
      rowTable(["Cause", "Nodes", "Times", "Longest out"], report.returned, (row) =>
        [cause(row), nodesLink(row.nodes), number(row.times), duration(row.longest)], "No node."),
      report.returning && note("Expected back soon: ", nodesLink(report.returning))),
    panel("New suspects", report.older_suspects > 0 &&
      h("a", { href: linkTo("suspects") }, count(report.older_suspects, "older suspect")),
    findings(report.suspects, "No new suspects."))),
  h("div.stack", {},
    panel("Mutes that end within a day", null,
      rowTable(["Muted", "Nodes", "Until"], report.mutes, (row) =>
        [cause(row), nodesLink(row.nodes), when(row.until)], "None.")),
    panel("Jobs hit", report.job_count > 0 && h("span.note", {},
      `${count(report.job_count, "job")}, ${number(report.requeued_count)} requeued`),
    rowTable(["Job", "User", "Nodes", "Cause", "Time"], report.jobs, (job) =>
      [h("div.tags", {}, jobLink(job.job), job.requeued && badge("info", "requeued")), job.user,
        nodesLink(job.nodes), cause(job), when(job.time)], "No job.", report.job_count)),
    panel("Node-hours lost", report.node_seconds > 0 &&
      h("span.note", {}, `${hours(report.node_seconds)} in all`),
    rowTable(["Cause", "Nodes", "Node-hours"], report.lost, (row) =>
      [cause(row), nodesLink(row.nodes), hours(row.node_seconds)], "None.")),
    dryRunPanel(report.dry_run)));

/** @param {import("./main.js").Page} page @param {string} [days] */
export function reportView(page, days) {
  if (!PERIODS.has(days)) days = "1";
  // The getter moves the period's start on with each poll.
  const follow = (replaced) => page.follow("report",
    { get since() { return Date.now() - days * DAY; } }, () => POLL_INTERVAL, replaced);
  let feed = follow();
  const choose = (chosen) => {
    days = chosen;
    feed = follow(feed);
    history.replaceState(null, "", linkTo("report", days));
    page.draw();
  };
  return () => [
    headline("Report", h("span.note", {}, feed.data && ["since ", when(feed.data.since)]),
      h("div.choices.end", { role: "group", "aria-label": "Period" },
        [...PERIODS].map(([key, label]) => toggle(label, key === days, () => choose(key))))),
    answered(feed, sections),
  ];
}
