// The monitor draws the board. This keeps it fresh, and says so when it cannot.
import { keepGallery } from "./gallery.js";
import { fetchHtml, morph, repeat } from "./updates.js";

const BOARD_MS = 250; // at least; the server answers when it has a new board
const ASLEEP_MS = 2000;
const chosenLines = new URLSearchParams(location.search).getAll("line");

/** A screen beside one line shows that line alone, and so larger. */
function dropOtherLines(board) {
  if (!chosenLines.length) return;
  for (const part of board.querySelectorAll("#overview, .line")) {
    if (!chosenLines.includes(part.dataset.line)) part.remove();
  }
}

function showWhetherCurrent(answered) {
  const { title, stale } = document.querySelector("#summary").dataset;
  const current = answered && stale === undefined;
  document.body.classList.toggle("out-of-date", !current);
  document.title = `${current ? title : "Out of date"} · gradingd`;
}

async function refreshBoard() {
  const board = await fetchHtml("/board");
  if (board) {
    dropOtherLines(board);
    for (const part of [...board.children]) morph(document.getElementById(part.id), part);
  }
  showWhetherCurrent(board !== null);
}

// A phone that wakes up still shows what it had when it went to sleep.
let refreshedMs = Date.now();
document.addEventListener("visibilitychange", () => {
  if (Date.now() - refreshedMs > ASLEEP_MS) showWhetherCurrent(false);
});

dropOtherLines(document);
showWhetherCurrent(true);
repeat(BOARD_MS, async () => {
  await refreshBoard();
  refreshedMs = Date.now();
});
if (chosenLines.length === 1) document.querySelector("#choose-line").value = chosenLines[0];
keepGallery();
