// Each answer goes to the server, which saves it and sends the next fruit as HTML.
const main = document.querySelector("main");
let busy = false; // a key that comes meanwhile would grade a fruit that nobody has seen

async function send(action, grade) {
  const query = new URLSearchParams(location.search);
  query.set("place", document.getElementById("pictures")?.dataset.place);
  if (grade !== undefined) query.set("grade", grade);
  const focused = document.activeElement.id;
  busy = true;
  try {
    const response = await fetch(`/${action}?${query}`, { method: "POST" });
    if (!response.headers.get("content-type").includes("html")) throw new Error(response.status);
    main.innerHTML = await response.text();
    document.getElementById("offline").hidden = true;
    document.getElementById("spoken").textContent = document.getElementById("progress").textContent;
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  } catch {
    document.getElementById("offline").hidden = false;
    scrollTo(0, 0);
  }
  busy = false;
}

main.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (button?.id === "outlines") document.body.classList.toggle("plain");
  else if (button && !busy) send(button.dataset.action, button.dataset.grade);
});

document.addEventListener("keydown", (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  main.querySelector(`[data-keys~="${CSS.escape(event.key.toLowerCase())}"]`)?.click();
});
