// How a page follows its server without disturbing its reader.

const PATIENCE_MS = 2500;

/** Run a task again and again, never two at once. */
export async function repeat(everyMs, task) {
  for (;;) {
    const pause = new Promise((resolve) => setTimeout(resolve, everyMs));
    await Promise.all([task().catch(reportError), pause]);
  }
}

/** Return the server's HTML as a fragment, or null if it gives none. */
export async function fetchHtml(url) {
  const template = document.createElement("template");
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (!response.ok) return null;
    template.innerHTML = await response.text();
  } catch {
    return null;
  }
  return template.content;
}

/** Make a node like a fresh one. Only what differs is touched, so focus and scrolling stay. */
export function morph(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    node.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  let next = node.firstChild;
  for (const wanted of [...fresh.childNodes]) {
    const old = counterpart(wanted, next);
    if (old) {
      removeBetween(next, old);
      morph(old, wanted);
      next = old.nextSibling;
    } else {
      node.insertBefore(wanted, next);
    }
  }
  removeBetween(next, null);
}

const keyOf = (node) => node.id || node.dataset?.key;

/** Only a node with a key is looked for beyond the first. */
function counterpart(wanted, first) {
  for (let node = first; node; node = node.nextSibling) {
    if (node.nodeName === wanted.nodeName && keyOf(node) === keyOf(wanted)) return node;
    if (!keyOf(wanted)) break;
  }
  return null;
}

function removeBetween(first, end) {
  for (let node = first; node !== end; ) {
    const gone = node;
    node = node.nextSibling;
    gone.remove();
  }
}
