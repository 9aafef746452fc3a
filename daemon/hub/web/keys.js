// Keyboard and pointer handling. A grid (`data-grid`) of any size is one tab stop, and the arrow
// keys move among its cells (`data-cell`). A cell's label is shown when it is pointed at or focused.

const cellsOf = (/** @type {Element} */ grid) => [...grid.querySelectorAll("[data-cell]")];

const tip = document.getElementById("tip");
/** @type {Element | null} */
let tipped = null;

/** Call after a redraw: gives each grid one tab stop, and refreshes the tooltip.
 * @param {Element} root */
export function settleGrids(root) {
  showTip(tipped?.isConnected ? tipped : null);
  for (const grid of root.querySelectorAll("[data-grid]"))
    if (!grid.querySelector("[data-cell][tabindex='0']"))
      grid.querySelector("[data-cell]")?.setAttribute("tabindex", "0");
}

/** The nearest cell above (-1) or below (1), by screen position.
 * @param {Element[]} cells @param {Element} from @param {number} direction */
function nearest(cells, from, direction) {
  const origin = from.getBoundingClientRect();
  let best = from, least = Infinity;
  for (const cell of cells) {
    const box = cell.getBoundingClientRect();
    const ahead = (box.top - origin.top) * direction;
    const distance = ahead + 3 * Math.abs(box.left - origin.left);
    if (ahead > origin.height / 2 && distance < least) [best, least] = [cell, distance];
  }
  return best;
}

/** @type {Record<string, (cells: Element[], from: Element) => Element | undefined>} */
const MOVES = {
  ArrowLeft: (cells, from) => cells[cells.indexOf(from) - 1],
  ArrowRight: (cells, from) => cells[cells.indexOf(from) + 1],
  ArrowUp: (cells, from) => nearest(cells, from, -1),
  ArrowDown: (cells, from) => nearest(cells, from, 1),
  Home: (cells) => cells[0],
  End: (cells) => cells.at(-1),
};

/** @param {Element | null} cell */
function showTip(cell) {
  tipped = cell;
  tip.hidden = !cell;
  if (!cell) return;
  tip.textContent = cell.getAttribute("aria-label");
  const box = cell.getBoundingClientRect();
  const right = document.documentElement.clientWidth - tip.offsetWidth - 8;
  const fits = box.bottom + tip.offsetHeight + 12 < innerHeight;
  tip.style.left = `${scrollX + Math.max(8, Math.min(box.left, right))}px`;
  tip.style.top = `${scrollY + (fits ? box.bottom + 6 : box.top - tip.offsetHeight - 6)}px`;
}

/** @param {HTMLInputElement} search */
export function enableKeys(search) {
  const cellOf = (/** @type {Event} */ event) => event.target.closest?.("[data-cell]") ?? null;
  addEventListener("pointerover", (event) => showTip(cellOf(event)));
  addEventListener("focusout", () => showTip(null));
  addEventListener("focusin", (event) => {
    const cell = cellOf(event);
    showTip(cell);
    cell?.closest("[data-grid]").querySelector("[tabindex='0']")?.setAttribute("tabindex", "-1");
    cell?.setAttribute("tabindex", "0");
  });
  addEventListener("keydown", (event) => {
    const cell = cellOf(event);
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "Escape") {
      showTip(null);
    } else if (event.key === "/" && event.target !== search) {
      event.preventDefault();
      search.focus();
    } else if (cell && MOVES[event.key]) {
      event.preventDefault();
      MOVES[event.key](cellsOf(cell.closest("[data-grid]")), cell)?.focus();
    }
  });
}
