// A job's merged stacks. Frames that the same ranks share are listed at one level, and the tree
// indents only where ranks diverge.
import { h } from "./dom.js";
import { count, nodesLink, note, shorten } from "./parts.js";

/** @typedef {{depth: number, function: string, ranks: string, count: number, object?: string,
 *   file?: string, line?: number, callees: Frame[]}} Frame */

const OPEN_BRANCHES = 8; // of one frame; the others start collapsed

/** @param {Frame[]} rows Each caller before its callees. @returns {Frame[]} */
function treeOf(rows) {
  const path = [{ callees: [] }];
  for (const row of rows) {
    const frame = { ...row, callees: [] };
    path.length = Math.min(path.length, row.depth + 1);
    path.at(-1).callees.push(frame);
    path.push(frame);
  }
  return path[0].callees;
}

/** @param {{count: number, ranks: string}} group */
const ranksOf = (group) => (group.count === 1 ? `rank ${group.ranks}`
  : `${count(group.count, "rank")}: ${shorten(group.ranks, 60)}`);

/** @param {Frame} frame */
const call = (frame) => h("li", {}, h("code", {}, frame.function), " ",
  h("span.note", {}, frame.file ? `${frame.file.split("/").at(-1)}:${frame.line}` : frame.object));

/** @param {Frame[]} frames @param {number} whole The run's ranks. */
function branches(frames, whole) {
  return frames.map((first, index) => {
    const chain = [first];
    while (chain.at(-1).callees.length === 1 && chain.at(-1).callees[0].count === first.count)
      chain.push(chain.at(-1).callees[0]);
    return h("details.branch", { open: index < OPEN_BRANCHES, "data-key": first.ranks },
      h("summary", {},
        h("svg.share", { viewBox: `0 0 ${whole} 1`, preserveAspectRatio: "none", "aria-hidden": "true" },
          h("rect", { width: Math.max(first.count, whole / 40), height: 1 })),
        ranksOf(first)),
      h("ol.calls", {}, chain.map(call)), branches(chain.at(-1).callees, whole));
  });
}

/** @param {any} answer As from `rollcall stacks --json`. */
export function stackTrees(answer) {
  return [
    answer.odd_stacks.map((odd) => h("p.odd", {}, h("b", {}, ranksOf(odd)), " on ",
      nodesLink(odd.nodes), ": in ", h("code", {}, odd.in), ", while most are in ",
      h("code", {}, odd.others_in))),
    answer.runs.map((run) => h("div.run", {},
      h("h3", {}, `Step ${run.steps.join(", ")} (${run.program}), ` +
        `${count(run.count, "rank")} of ${run.launcher} on `, nodesLink(run.nodes)),
      branches(treeOf(run.frames), run.count),
      run.cut && note("The tree is too large: some stacks are truncated."))),
    answer.troubles.map((trouble) => note("On ", nodesLink(trouble.nodes), `: ${trouble.error}`)),
    answer.silent && note("No answer from ", nodesLink(answer.silent)),
  ];
}
