// The hub's HTTP client: stores the token, and polls routes for the views.

const TOKEN_KEY = "rollcall-pass";
// A feed backs off so that it spends at most this fraction of its time in requests.
const DUTY = 1 / 10;
const TIMEOUT = 45000;
const RETRY = 3000;
const MAX_INTERVAL = 60000;

/** @type {string | null} */
let token = null;

/** Calls `use` with localStorage, which shares the token between tabs. Null if storage is blocked.
 * @param {(storage: Storage) => unknown} use */
function stored(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

export function hasToken() {
  token ??= stored((storage) => storage.getItem(TOKEN_KEY));
  return Boolean(token);
}

/** @param {string} text */
export function storeToken(text) {
  token = /^[!-~]+$/.test(text) ? text : "";
  stored((storage) => storage.setItem(TOKEN_KEY, token));
}

export function forgetToken() {
  stored((storage) => storage.getItem(TOKEN_KEY) === token && storage.removeItem(TOKEN_KEY));
  token = "";
}

/** @typedef {Record<string, string | number | undefined>} Query */
/** @typedef {{status: number, body: any}} Reply The status is 0 if the hub is unreachable. */

/** @param {string} route @param {Query} query @returns {Promise<Reply>} */
export async function ask(route, query = {}) {
  const pairs = Object.entries(query).filter(([, value]) => value !== undefined)
    .map(([name, value]) => `${name}=${encodeURIComponent(value)}`);
  try {
    const response = await fetch(`v1/${route}${pairs.length ? "?" : ""}${pairs.join("&")}`, {
      headers: { Authorization: `Bearer ${token}` },
      cache: "no-store",
      signal: AbortSignal.timeout(TIMEOUT),
    });
    return { status: response.status, body: await response.json() };
  } catch {
    return { status: 0, body: { error: "the hub does not answer" } };
  }
}

/** Polls one route while its view is shown and the tab is visible. */
export class Feed {
  /** @type {any} The latest reply. It is kept during an outage, and cleared by a refusal. */
  data = null;
  error = "";
  status = 200;
  heard = 0;
  #text = "";
  #timer = 0;
  #due = true;
  #ended = false;

  /** @param {string} route
   * @param {Query} query
   * @param {(data: any) => number} interval Milliseconds until the next request.
   * @param {(feed: Feed, changed: boolean) => void} onReply */
  constructor(route, query, interval, onReply) {
    Object.assign(this, { route, query, interval, onReply });
    this.resume();
  }

  get unreachable() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }

  async resume() {
    if (!this.#due || this.#ended || (document.hidden && this.heard)) return;
    this.#due = false;
    const began = performance.now();
    const { status, body } = await ask(this.route, this.query);
    if (this.#ended) return;
    this.status = status;
    this.error = status === 200 ? "" : String(body.error);
    if (!this.unreachable) {
      this.data = status === 200 ? body : null;
      this.heard = Date.now();
    }
    const interval = this.unreachable ? RETRY : this.data ? this.interval(this.data) : 3 * RETRY;
    this.#timer = setTimeout(() => {
      this.#due = true;
      this.resume();
    }, Math.max(interval, Math.min((performance.now() - began) / DUTY, MAX_INTERVAL)));
    const text = JSON.stringify({ ...body, again: 0 });
    const changed = text !== this.#text;
    this.#text = text;
    this.onReply(this, changed);
  }

  end() {
    this.#ended = true;
    clearTimeout(this.#timer);
  }
}
