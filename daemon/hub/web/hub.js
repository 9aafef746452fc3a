// Asking the hub: the pass, and feeds that keep a view's answers fresh.

const PASS = "rollcall-pass";
// However slow an answer is, a feed spends at most this share of its time waiting for one.
const DUTY = 1 / 10;
const DEADLINE = 45000;
const RETRY = 3000;
const MOST_REST = 60000;

/** @type {string | null} */
let pass = null;

/** Storage lets a link be opened in a new tab. A browser may forbid it.
 * @param {(storage: Storage) => unknown} use */
function stored(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

export function hasPass() {
  pass ??= stored((storage) => storage.getItem(PASS));
  return Boolean(pass);
}

/** @param {string} text */
export function keepPass(text) {
  pass = /^[!-~]+$/.test(text) ? text : "";
  stored((storage) => storage.setItem(PASS, pass));
}

export function forgetPass() {
  stored((storage) => storage.getItem(PASS) === pass && storage.removeItem(PASS));
  pass = "";
}

/** @typedef {Record<string, string | number | undefined>} Query */
/** @typedef {{status: number, body: any}} Reply The status is 0 if the hub was not heard. */

/** @param {string} route @param {Query} query @returns {Promise<Reply>} */
export async function ask(route, query = {}) {
  const pairs = Object.entries(query).filter(([, value]) => value !== undefined)
    .map(([name, value]) => `${name}=${encodeURIComponent(value)}`);
  try {
    const response = await fetch(`v1/${route}${pairs.length ? "?" : ""}${pairs.join("&")}`, {
      headers: { Authorization: `Bearer ${pass}` },
      cache: "no-store",
      signal: AbortSignal.timeout(DEADLINE),
    });
    return { status: response.status, body: await response.json() };
  } catch {
    return { status: 0, body: { error: "the hub does not answer" } };
  }
}

/** One question, asked again for as long as its view is shown and the tab can be seen. */
export class Feed {
  /** @type {any} The latest answer. It outlasts an outage, but not a refusal. */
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
   * @param {(data: any) => number} rest Milliseconds until the next question.
   * @param {(feed: Feed, changed: boolean) => void} tell */
  constructor(route, query, rest, tell) {
    Object.assign(this, { route, query, rest, tell });
    this.resume();
  }

  get cutOff() {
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
    if (!this.cutOff) {
      this.data = status === 200 ? body : null;
      this.heard = Date.now();
    }
    const rest = this.cutOff ? RETRY : this.data ? this.rest(this.data) : 3 * RETRY;
    this.#timer = setTimeout(() => {
      this.#due = true;
      this.resume();
    }, Math.max(rest, Math.min((performance.now() - began) / DUTY, MOST_REST)));
    const text = JSON.stringify({ ...body, again: 0 });
    const changed = text !== this.#text;
    this.#text = text;
    this.tell(this, changed);
  }

  end() {
    this.#ended = true;
    clearTimeout(this.#timer);
  }
}
