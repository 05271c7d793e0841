// Recent fruit. No card ever moves: a new fruit takes the place of the oldest.
import { fetchHtml, repeat } from "./updates.js";

const PLACES = 18;
const FRUIT_MS = 1000;

const gallery = document.querySelector("#gallery");
const note = document.querySelector("#gallery-note");
const filter = document.querySelector("#filter");
const hold = document.querySelector("#hold");
const opened = document.querySelector("#opened");

let seenId = 0; // the ledger has been searched up to here
let searches = 0; // an answer is dropped if a later search has overtaken it

const idOf = (card) => Number(card.dataset.id);
const oldestFirst = () => [...gallery.children].sort((a, b) => idOf(a) - idOf(b));
const isHeld = () => hold.checked || opened.open;

async function search(bounds) {
  const number = ++searches;
  const query = new URLSearchParams([...new FormData(filter), ...Object.entries(bounds)]);
  const list = (await fetchHtml(`/fruit?${query}`))?.firstElementChild;
  if (number !== searches) return null;
  if (!list) note.textContent = "Recent fruit cannot be read now.";
  return list;
}

function finish() {
  const cards = oldestFirst();
  for (const card of cards) card.classList.toggle("newest", card === cards.at(-1));
  note.textContent = cards.length ? "" : "No such fruit has come lately.";
}

async function addNewest() {
  if (isHeld() || document.hidden) return;
  const list = await search({ after: seenId, count: PLACES - gallery.children.length || 1 });
  if (!list || isHeld()) return;
  seenId = Number(list.dataset.newest);
  for (const card of [...list.children]) {
    if (gallery.children.length < PLACES) gallery.append(card);
    else oldestFirst().find((old) => !old.matches(":hover, :focus-within")).replaceWith(card);
  }
  finish();
}

async function startAgain() {
  gallery.style.minHeight = `${gallery.offsetHeight}px`; // or the page would jump under the filter
  gallery.replaceChildren();
  seenId = 0;
  const list = await search({ count: PLACES });
  if (!list) return;
  seenId = Number(list.dataset.newest);
  gallery.replaceChildren(...list.children);
  finish();
}

async function showEarlier() {
  hold.checked = true;
  const [oldest] = oldestFirst();
  const list = oldest && (await search({ before: idOf(oldest), count: PLACES }));
  if (list?.children.length) {
    gallery.replaceChildren(...list.children);
    note.textContent = "";
  } else if (list) {
    note.textContent = "No earlier such fruit was found.";
  }
}

function open(event) {
  const details = event.target.closest("li")?.querySelector("template");
  if (!details) return;
  opened.lastElementChild.replaceChildren(details.content.cloneNode(true));
  opened.showModal();
}

export function keepGallery() {
  filter.addEventListener("change", (event) => {
    if (event.target !== hold || !hold.checked) startAgain();
  });
  document.querySelector("#earlier").addEventListener("click", showEarlier);
  gallery.addEventListener("click", open);
  repeat(FRUIT_MS, addNewest);
}
