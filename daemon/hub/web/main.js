// Chooses the view from the address, and owns the frame around it.
import { h, patch } from "./dom.js";
import { Feed, ask, forgetPass, hasPass, keepPass } from "./hub.js";
import { jobView } from "./job.js";
import { enableKeys, settleGrids } from "./keys.js";
import { historyView, jobsView, suspectsView } from "./lists.js";
import { mapView } from "./map.js";
import { nodeView } from "./node.js";
import { linkTo, stamp } from "./parts.js";

const VIEWS = new Map([["nodes", mapView], ["node", nodeView], ["jobs", jobsView],
  ["job", jobView], ["suspects", suspectsView], ["history", historyView]]);

const main = document.querySelector("main");
const byId = (/** @type {string} */ id) => document.getElementById(id);

/** One showing of a view. A view starts its feeds, and returns a function that draws them. */
export class Page {
  /** @type {Set<Feed>} */
  feeds = new Set();
  /** @type {() => import("./dom.js").Child} */
  content = () => null;
  /** What the tab says before the heading. */
  alarm = "";

  /** @param {string} route
   * @param {import("./hub.js").Query} query
   * @param {(data: any) => number} rest
   * @param {Feed} [replaced] Its answer is shown until there is a new one. */
  follow(route, query, rest, replaced) {
    const feed = new Feed(route, query, rest, (_, changed) => {
      if (feed.status === 401) return signOut("This link has expired, or the hub was restarted");
      if (changed) this.draw();
      showPulse();
    });
    feed.data = replaced?.data ?? null;
    replaced?.end();
    this.feeds.delete(replaced);
    this.feeds.add(feed);
    return feed;
  }

  draw() {
    if (this !== page) return;
    patch(main, h("div", {}, this.content()));
    settleGrids(main);
    document.title = `${this.alarm}${main.querySelector("h1")?.textContent ?? ""} · Rollcall`;
  }
}

let page = new Page();

function showPulse() {
  const lost = [...page.feeds].find((feed) => feed.cutOff);
  const pulse = byId("pulse");
  const text = !page.feeds.size ? "" : !lost ? "Live"
    : lost.heard ? `No news since ${stamp(lost.heard).slice(11)}: ${lost.error}` : "Not live";
  if (pulse.textContent !== text) pulse.textContent = text;
  document.body.classList.toggle("stale", Boolean(lost));
}

/** @param {(page: Page) => Page["content"]} view */
function show(view) {
  page.feeds.forEach((feed) => feed.end());
  page = new Page();
  page.content = view(page);
  main.replaceChildren();
  page.draw();
  showPulse();
}

/** @param {string} title */
function signOut(title) {
  forgetPass();
  byId("caller").textContent = "";
  byId("leave").hidden = true;
  show(() => () => h("section.panel.door", {}, h("h1", {}, title),
    h("p", {}, "For a link that shows what you may see, run this on a login node:"),
    h("pre", {}, "rollcall web")));
}

async function showCaller() {
  const { status, body } = await ask("caller");
  if (status !== 200 || !hasPass()) return;
  byId("caller").textContent = body.user + (body.admin ? " (admin)" : "");
  byId("caller").title = `Rollcall ${body.version}`;
}

const placeLink = (/** @type {string} */ place) =>
  linkTo(/^\d/.test(place) ? "job" : "nodes", place);

/** @param {string | undefined} text */
function decoded(text) {
  try {
    return text ? decodeURIComponent(text) : undefined;
  } catch {
    return text;
  }
}

function route() {
  const link = new URLSearchParams(location.hash.slice(1));
  if (link.has("pass")) {
    keepPass(link.get("pass"));
    byId("caller").textContent = "";
    // An address that is copied from here must not carry the pass.
    history.replaceState(null, "", link.get("at") ? placeLink(link.get("at")) : "#/");
  }
  if (!hasPass()) return signOut("This page needs a link");
  if (!byId("caller").textContent) showCaller();
  byId("leave").hidden = false;

  const [, written, argument] = location.hash.split("/");
  const name = VIEWS.has(written) ? written : "nodes";
  for (const tab of document.querySelectorAll("nav a"))
    tab.setAttribute("aria-current", tab.dataset.views.split(" ").includes(name) && "page");
  show((fresh) => VIEWS.get(name)(fresh, decoded(argument)));
}

addEventListener("hashchange", () => {
  route();
  scrollTo(0, 0);
  main.focus({ preventScroll: true });
});
document.addEventListener("visibilitychange", () => page.feeds.forEach((feed) => feed.resume()));
byId("skip").onclick = () => main.focus();
byId("leave").onclick = () => signOut("You have signed out");
byId("find").onsubmit = (event) => {
  const place = event.target.place.value.trim().replace(/\s+/g, ",");
  event.preventDefault();
  event.target.reset();
  if (place) location.hash = placeLink(place);
};
enableKeys(byId("find").place);
route();
