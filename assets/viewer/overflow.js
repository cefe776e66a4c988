// Says that a list goes on below its edge. Where a row ends just there, and scroll bars are hidden, nothing else does.

import { find } from "./dom.js";

/**
 * Keeps the button `.more` beside a list up to date. Call it again when the list or its size has changed.
 * @param {HTMLElement} list
 */
export function markOverflow(list) {
  const more = find(":scope > .more", HTMLButtonElement, list.parentElement ?? list);
  more.hidden = list.scrollTop + list.clientHeight >= list.scrollHeight - 4;
  list.onscroll = () => markOverflow(list);
  if (more.hidden) return;
  const edge = more.getBoundingClientRect().top + 4;
  const below = [...list.children].filter((row) => row.getBoundingClientRect().bottom > edge);
  more.textContent = `▾ ${below.length} more`;
  more.onclick = () => list.scrollBy(0, list.clientHeight - 2 * more.offsetHeight);
}
