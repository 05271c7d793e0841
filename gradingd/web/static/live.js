// The monitor draws the board. This only fetches it again, once a second.
async function refresh() {
  if (!document.hidden && !document.querySelector("#hold input").checked) {
    let board = null;
    try {
      const response = await fetch("/board", { signal: AbortSignal.timeout(3000) });
      if (response.ok) board = await response.text();
    } catch (error) {
      console.info(error);
    }
    document.querySelector("#lost").hidden = board !== null;
    if (board !== null) document.querySelector("main").innerHTML = board;
  }
  setTimeout(refresh, 1000);
}
setTimeout(refresh, 1000);
