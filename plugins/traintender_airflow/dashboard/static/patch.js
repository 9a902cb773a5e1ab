// Changes a page in place until it matches a newer copy from the server, so that its reader keeps their place.
//
// A node that is in both copies stays the same node, with its focus, scroll position and typed text. Siblings are
// matched by `id`, `data-key` or `name`, and otherwise by tag, first class and order: give each row of a list that can
// change its order a `data-key`. What a script or the reader has changed, such as `open` on a <details>, stays until
// the server changes that very attribute. An element that is served empty keeps what scripts put into it.
"use strict";
const traintender = {}; // what the dashboard's scripts offer one another
{
  const served = new WeakMap(); // of each element, what the server last sent

  const describe = (element) => ({
    key: keyOf(element),
    attributes: new Map(element.getAttributeNames().map((name) => [name, element.getAttribute(name)])),
    isEmpty: !element.hasChildNodes(),
  });

  function remember(root) {
    for (const element of [root, ...root.querySelectorAll("*")]) served.set(element, describe(element));
  }

  function keyOf(node) {
    if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName;
    const name = node.getAttribute("id") ?? node.getAttribute("data-key") ?? node.getAttribute("name");
    return name === null ? `${node.nodeName}.${node.classList[0]}` : `${node.nodeName}#${name}`;
  }

  function patchNode(shown, fresh) {
    if (shown.nodeType !== Node.ELEMENT_NODE) {
      if (shown.data !== fresh.data) shown.data = fresh.data;
      return;
    }
    const [before, after] = [served.get(shown) ?? describe(shown), describe(fresh)];
    served.set(shown, after);
    for (const name of before.attributes.keys()) if (!after.attributes.has(name)) shown.removeAttribute(name);
    for (const [name, value] of after.attributes) if (before.attributes.get(name) !== value) shown.setAttribute(name, value);
    if (!(before.isEmpty && after.isEmpty)) patchChildren(shown, fresh);
  }

  function patchChildren(shown, fresh) {
    const unmatched = new Map(); // by key, with the first node last
    for (const node of [...shown.childNodes].reverse()) {
      const key = served.get(node)?.key ?? keyOf(node);
      if (!unmatched.get(key)?.push(node)) unmatched.set(key, [node]);
    }
    const wanted = [...fresh.childNodes].map((node) => {
      const match = unmatched.get(keyOf(node))?.pop();
      if (match) patchNode(match, node);
      else if (node.nodeType === Node.ELEMENT_NODE) remember(node);
      return match ?? node;
    });
    for (const nodes of unmatched.values()) nodes.forEach((node) => node.remove());
    // A node that is moved loses its focus, so the others move around the one that has it.
    const focused = wanted.find((node) => node.contains(document.activeElement));
    let next = shown.firstChild;
    for (const node of wanted) {
      if (node === next || node === focused) next = node.nextSibling;
      else shown.insertBefore(node, next);
    }
  }

  const regions = (page) => [page.getElementById("tabs"), page.querySelector("main")];
  regions(document).forEach(remember);

  traintender.patch = (page) => {
    const fresh = regions(page);
    regions(document).forEach((shown, index) => patchNode(shown, fresh[index]));
  };
}
