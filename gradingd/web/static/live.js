// The monitor draws the board. This keeps it fresh, and says so when it cannot.
import { keepGallery } from "./gallery.js";
import { fetchHtml, morph, repeat } from "./updates.js";

const BOARD_MS = 400;

function showWhetherCurrent(answered) {
  const { title, stale } = document.querySelector("#summary").dataset;
  const current = answered && stale === undefined;
  document.body.classList.toggle("out-of-date", !current);
  document.title = `${current ? title : "Out of date"} · gradingd`;
}

async function refreshBoard() {
  const board = await fetchHtml("/board");
  for (const part of [...(board?.children ?? [])]) morph(document.getElementById(part.id), part);
  showWhetherCurrent(board !== null);
}

// A phone that wakes up still shows what it had when it went to sleep.
let refreshedMs = Date.now();
document.addEventListener("visibilitychange", () => {
  if (Date.now() - refreshedMs > 5 * BOARD_MS) showWhetherCurrent(false);
});

showWhetherCurrent(true);
repeat(BOARD_MS, async () => {
  await refreshBoard();
  refreshedMs = Date.now();
});
keepGallery();
