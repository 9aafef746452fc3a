// The list views: recent jobs, suspects and history.
import { h } from "./dom.js";
import { answered, badge, count, findings, headline, hitJobs, jobLink, nodesLink, note, number,
  panel, shorten, table, toggle, verbBadge, when } from "./parts.js";

/** @typedef {import("./main.js").Page} Page */

const POLL_INTERVAL = 5000;
const SUSPECTS_INTERVAL = 60000;
const HISTORY_ROWS = [50, 250, 1000];

/** @param {Page} page */
export function jobsView(page) {
  let troubled = false, feed = page.follow("jobs", {}, () => POLL_INTERVAL);
  const filter = () => {
    troubled = !troubled;
    feed = page.follow("jobs", troubled ? { troubled: 1 } : {}, () => POLL_INTERVAL, feed);
    page.draw();
  };
  const row = (job) => ({ key: job.job, cells: [
    jobLink(job.job), job.troubled ? badge("warn", "problem") : badge("ok", "nothing found"),
    job.user, h("code", {}, shorten(job.program ?? "", 120)),
    h("span.name", {}, shorten(job.nodes ?? "", 60)), when(job.started)] });
  return () => [
    headline("Jobs"),
    panel("Recent jobs", toggle("Only jobs with problems", troubled, filter),
      answered(feed, ({ jobs }) => (jobs.length
        ? table(["Job", "Result", "User", "Program", "Nodes", "Started"], jobs.map(row))
        : note("No jobs.")))),
  ];
}

/** @param {Page} page */
export function suspectsView(page) {
  const feed = page.follow("suspects", {}, () => SUSPECTS_INTERVAL);
  return () => [
    headline("Suspects", feed.data && h("span.note", {},
      `Of ${count(feed.data.jobs, "job")} on record, ${number(feed.data.failed)} failed.`)),
    panel("Nodes and modules with unusually many failed jobs", null, answered(feed, (data) =>
      findings(data.findings, "No node or module fails more than chance allows.", true))),
  ];
}

/** @param {any} action */
const actionItem = (action) =>
  h("li", { "data-key": action.id },
    h("div.who", {}, when(action.time), h("span.note", {}, `by ${action.by}`)),
    h("div", {},
      h("div.tags", {}, verbBadge(action.verb), nodesLink(action.nodes),
        action.dry_run && badge("info", "dry run"),
        !action.dry_run && action.outcome !== "done" && badge("warn", action.outcome)),
      h("p", {}, (action.reason ?? "").replace(/^rollcall: /, "")),
      action.error && h("p.refusal", {}, action.error),
      hitJobs(action),
      action.evidence.length > 0 && h("details", {},
        h("summary", {}, `Evidence: ${count(action.evidence.length, "finding")}`),
        findings(action.evidence, "", true))));

/** @param {any[]} actions The oldest first, as the hub gives them. */
export const actionList = (actions) => (actions.length
  ? h("ol.actions", {}, [...actions].reverse().map(actionItem)) : note("No action has been taken."));

/** @param {Page} page @param {string} [of] */
export function historyView(page, of) {
  let limit = HISTORY_ROWS[0];
  const follow = (replaced) =>
    page.follow("history", { of, limit }, () => POLL_INTERVAL * limit / HISTORY_ROWS[0], replaced);
  let feed = follow();
  const more = () => {
    limit = HISTORY_ROWS.find((rows) => rows > limit) ?? limit;
    feed = follow(feed);
  };
  return () => [
    headline(of ? `History of ${shorten(of, 60)}` : "History"),
    panel("Actions, newest first", null, answered(feed, ({ actions }) => [
      actionList(actions),
      actions.length === limit && (limit < HISTORY_ROWS.at(-1)
        ? h("button", { type: "button", onclick: more }, "Show older actions")
        : note("For older actions, run: ", h("code", {}, "rollcall history --limit 10000"))),
    ])),
  ];
}
