// Keeps the keyboard's place when the control that had it is redrawn, hidden or removed.

import { $$ } from "./dom.js";

const REMEMBERED = 8;
let visited = [];

addEventListener("focusin", ({ target }) => {
  visited = [target, ...visited.filter((node) => node !== target)].slice(0, REMEMBERED);
});

const isShown = (node) => node.isConnected && node.getClientRects().length > 0;
const twinOf = (node) => node.dataset.key && $$("[data-key]").find((one) => one.dataset.key === node.dataset.key && isShown(one));

new MutationObserver(() => {
  const [last] = visited;
  if (!last || isShown(last) || ![last, document.body].includes(document.activeElement)) return;
  const heir = visited.map((node) => (isShown(node) ? node : twinOf(node))).find(Boolean);
  (heir ?? $$("#steps [aria-current]")[0]).focus({ preventScroll: true });
}).observe(document.body, { subtree: true, childList: true, attributeFilter: ["hidden"] });
