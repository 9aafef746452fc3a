// Selects the view from the URL, and manages the header and sign-in state.
import { h, patch } from "./dom.js";
import { Feed, ask, forgetToken, hasToken, storeToken } from "./hub.js";
import { inventoryView } from "./inventory.js";
import { jobView } from "./job.js";
import { enableKeys, settleGrids } from "./keys.js";
import { historyView, jobsView, suspectsView } from "./lists.js";
import { mapView } from "./map.js";
import { nodeView } from "./node.js";
import { linkTo, stamp } from "./parts.js";
import { reportView } from "./report.js";

const VIEWS = new Map([["nodes", mapView], ["node", nodeView], ["jobs", jobsView],
  ["job", jobView], ["suspects", suspectsView], ["history", historyView],
  ["report", reportView], ["inventory", inventoryView]]);

const main = document.querySelector("main");
const byId = (/** @type {string} */ id) => document.getElementById(id);

/** The active view's state. A view starts its feeds, and returns a function that draws them. */
export class Page {
  /** @type {Set<Feed>} */
  feeds = new Set();
  /** @type {() => import("./dom.js").Child} */
  content = () => null;
  /** A prefix for the browser tab's title. */
  alarm = "";

  /** @param {string} route
   * @param {import("./hub.js").Query} query
   * @param {(data: any) => number} interval
   * @param {Feed} [replaced] Its data is shown until the new feed has a reply. */
  follow(route, query, interval, replaced) {
    const feed = new Feed(route, query, interval, (_, changed) => {
      if (feed.status === 401) return signOut("This link has expired, or the hub was restarted");
      if (changed) this.draw();
      showConnection();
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

function showConnection() {
  const lost = [...page.feeds].find((feed) => feed.unreachable);
  const connection = byId("connection");
  const text = !page.feeds.size ? "" : !lost ? "Live"
    : lost.heard ? `No update since ${stamp(lost.heard).slice(11)}: ${lost.error}` : "Not live";
  if (connection.textContent !== text) connection.textContent = text;
  document.body.classList.toggle("stale", Boolean(lost));
}

/** @param {(page: Page) => Page["content"]} view */
function show(view) {
  page.feeds.forEach((feed) => feed.end());
  page = new Page();
  page.content = view(page);
  main.replaceChildren();
  page.draw();
  showConnection();
}

/** @param {string} title */
function signOut(title) {
  forgetToken();
  byId("caller").textContent = "";
  byId("leave").hidden = true;
  show(() => () => h("section.panel.sign-in", {}, h("h1", {}, title),
    h("p", {}, "To get a link, run this on a login node:"),
    h("pre", {}, "rollcall web")));
}

async function showCaller() {
  const { status, body } = await ask("caller");
  if (status !== 200 || !hasToken()) return;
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
    storeToken(link.get("pass"));
    byId("caller").textContent = "";
    // Remove the token from the address bar, so that a copied URL does not leak it.
    history.replaceState(null, "", link.get("at") ? placeLink(link.get("at")) : "#/");
  }
  if (!hasToken()) return signOut("This page needs a link");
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
