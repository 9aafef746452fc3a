// The job view: findings, steps, ranks and, on request, stacks.
import { h } from "./dom.js";
import { ask } from "./hub.js";
import {
  answered, badge, count, findings, headline, nodesLink, note, panel, sentence, shorten, table,
  when,
} from "./parts.js";
import { rankMap } from "./ranks.js";
import { stackTrees } from "./stacks.js";
import { waitingMap } from "./waiting.js";

const TONES = { completed: "ok", failed: "fail", killed: "warn" };

/** Polling a running job queries all of its nodes, so large jobs are polled less often.
 * @param {boolean} running @param {number} ranks */
const pollInterval = (running, ranks) => (running ? Math.min(3000 + 3 * ranks, 60000) : 10000);

const isRunning = (/** @type {any} */ job) => job.steps.some((step) => step.state === "running");
const sum = (/** @type {number[]} */ values) => values.reduce((a, b) => a + b, 0);

/** @param {any} step */
function stepItem(step) {
  const what = step.kind === "script" ? "the job's script"
    : step.kind === "mpirun" ? "mpirun's ranks" : count(step.tasks, "task");
  return h("li", { "data-key": `${step.id} ${step.restart}` },
    h("div.tags", {}, badge(TONES[step.state], step.state), h("b", {}, step.id),
      step.restart > 0 && `restart ${step.restart}`, when(step.started)),
    h("p", {}, h("code", {}, step.program)),
    h("p", {}, `${what} on `, nodesLink(step.nodes ?? "")),
    step.ending && h("p", {}, step.ending),
    step.not_watched && h("p", {}, step.not_watched),
    step.activity?.map((seen) => h("p", {}, seen.summary)),
    step.performance && h("ul.performance", {},
      step.performance.lines.map((line) => h("li", {}, sentence(line)))),
    step.node_events?.map((event) => h("p", {}, `On its nodes: ${event}`)),
    step.ruled_out.length > 0 && h("details", {}, h("summary", {}, "Ruled out"),
      h("ul.ruled-out", {}, step.ruled_out.map((text) => h("li", {}, text)))));
}

/** @param {{started_count: number, troubled_count: number, troubled: string}} array */
const arraySummary = (array) => h("p.array", {},
  `The array has started ${count(array.started_count, "task")}`,
  array.troubled_count > 0 &&
    `; ${array.troubled_count} had a failure or a warning: ${shorten(array.troubled, 200)}`, ".");

/** @param {any} watch */
const worlds = (watch) => [
  watch.worlds.length ? watch.worlds.map((world) => rankMap(world, watch.findings.filter(
    (finding) => finding.subject === world.name || (!finding.subject && watch.worlds.length === 1))))
    : note("The job has no ranks at the moment."),
  watch.silent && note("No answer from ", nodesLink(watch.silent)),
];

/** @param {any} binding */
const bindingTable = (binding) => table(["Step", "Nodes", "Ranks", "CPUs", "GPUs"],
  binding.steps.flatMap((step) => step.layouts.flatMap((layout) => layout.rows.map((row) => [
    step.id, nodesLink(layout.nodes), row.script ? "script" : row.ranks, row.cpus, row.gpus ?? "",
  ]))).map((cells, key) => ({ key, cells })));

/** @param {import("./main.js").Page} page @param {string} [job] */
export function jobView(page, job) {
  const why = page.follow("why", { job },
    (data) => pollInterval(isRunning(data), sum(data.steps.map((step) => step.tasks))));
  /** @type {import("./hub.js").Feed | undefined} */
  let watch;

  /** A panel whose route is asked only when its button is pressed.
   * @param {string} route @param {(data: any) => any} show @param {string} reason */
  function onRequest(route, show, reason) {
    let answer = null, reading = false;
    async function read() {
      if (reading) return;
      reading = true;
      page.draw();
      const { status, body } = await ask(route, { job });
      answer = { time: Date.now(), ...(status === 200 ? { data: body } : { error: body.error }) };
      reading = false;
      page.draw();
    }
    return (/** @type {boolean} */ readable) => (readable || answer) && panel(sentence(route),
      readable && h("button", { type: "button", onclick: read, "aria-disabled": String(reading) },
        reading ? "Reading…" : answer ? "Read again" : `Read ${route}`),
      answer ? [answered(answer, show), note("Read at ", when(answer.time))] : note(reason));
  }

  const stacksPanel = onRequest("stacks", stackTrees,
    "Reading stacks briefly pauses each running rank, so it is done only on request.");
  const bindingPanel = onRequest("binding", bindingTable, "Shows each rank's CPUs and GPUs.");

  return () => answered(why, (data) => {
    const running = isRunning(data);
    if (running)
      watch ??= page.follow("watch", { job },
        (seen) => pollInterval(seen.running, sum(seen.worlds.map((world) => world.size))));
    const found = [...data.findings, ...(running ? watch.data?.findings ?? [] : [])
      .filter((fresh) => !data.findings.some((known) => known.code === fresh.code))];
    const failed = data.steps.some((step) => step.state === "failed");
    const timed = data.steps.filter((step) => step.performance?.waiting);
    return [
      headline(`Job ${data.job}`,
        running ? badge("info", "running") : failed ? badge("fail", "failed") : badge("info", "ended"),
        h("span.note", {}, `${data.user}, ${count(data.step_count, "step")}`)),
      h("div.columns", {},
        h("div.stack", {},
          panel("Findings", null, findings(found, data.conclusion)),
          running && panel("Ranks", null, answered(watch, worlds)),
          timed.length > 0 && panel("Time spent waiting", null, timed.map(waitingMap)),
          stacksPanel(running),
          bindingPanel(true)),
        panel("Steps", null,
          data.array && arraySummary(data.array),
          data.step_count > data.steps.length && note(data.array?.troubled_count
            ? "These are examples of each kind." : "Only failed and recent steps are shown."),
          h("ul.steps", {}, data.steps.map(stepItem)))),
    ];
  });
}
