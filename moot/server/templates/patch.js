// Changes a page into a newer one, without moving what is being read or losing what is typed.
//
// Elements are matched by id, and the others by their place. On a parent:
//   data-keep-order  its children stay in their order, and new ones are slotted in
//   data-hold        no child comes or goes until the reader asks for it
"use strict";

function isTyped(element) {
  const fields = element.querySelectorAll("textarea, input:not([type=hidden])");
  return [...fields].some((field) => field.value !== field.defaultValue);
}

function isInUse(form) {
  return isTyped(form) || (form.contains(document.activeElement) && !form.querySelector(":focus:is(button)"));
}

function patchAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
}

// For each child of `fresh`, the child of `old` that it continues, or else itself.
function counterparts(old, fresh) {
  const key = (node) => `${node.nodeName}#${node.id ?? ""}`;
  const waiting = Map.groupBy([...old.childNodes].reverse(), key);
  return new Map([...fresh.childNodes].map((node) => [node, waiting.get(key(node))?.pop() ?? node]));
}

function patch(old, fresh, pass) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.data = fresh.data;
    return;
  }
  if (old.matches("form") && isInUse(old)) {
    pass.partial = true;
    return;
  }
  patchAttributes(old, fresh);
  const pairs = counterparts(old, fresh);
  const wanted = new Set(pairs.values());
  const changed = [...old.children].some((child) => !wanted.has(child)) ||
    [...fresh.children].some((child) => wanted.has(child));
  for (const [node, mine] of pairs) if (mine !== node) patch(mine, node, pass);
  if (changed && "hold" in old.dataset && !pass.release) {
    pass.held = pass.partial = true;
    return;
  }
  for (const node of [...old.childNodes]) {
    if (wanted.has(node)) continue;
    if (node.nodeType === Node.ELEMENT_NODE && isTyped(node)) {
      node.classList.add("outdated");
      pass.partial = true;
    } else node.remove();
  }
  place(old, [...wanted]);
}

// Moves no element that is in order already, since a move would cost it the focus.
function place(parent, nodes) {
  const { DOCUMENT_POSITION_FOLLOWING: FOLLOWS } = Node;
  let last = null;
  for (const node of nodes) {
    const here = node.nodeType === Node.ELEMENT_NODE && node.parentNode === parent;
    const stays = here && (!last || last.compareDocumentPosition(node) & FOLLOWS || "keepOrder" in parent.dataset);
    if (!stays && node !== (last ? last.nextSibling : parent.firstChild)) {
      if (last) last.after(node);
      else parent.prepend(node);
    }
    last = node;
  }
}

// What the reader is probably looking at, likeliest first, each with its height on the screen.
function landmarks(root) {
  const marks = [document.activeElement, getSelection().anchorNode?.parentElement].filter(
    (mark, at) => mark && (at ? !getSelection().isCollapsed : mark.matches("input, textarea, select")),
  );
  if (scrollY > 0) {
    // Far enough in to be inside an indented card, and on its text.
    const x = root.getBoundingClientRect().left + 110;
    for (const share of [0.3, 0.35, 0.4, 0.2, 0.5, 0.6, 0.15, 0.8]) {
      marks.push(document.elementFromPoint(x, innerHeight * share));
    }
  }
  const measured = marks.filter((mark) => root.contains(mark) && !mark.closest(".waiting")).map((mark) => [mark, mark.getBoundingClientRect().top]);
  const starts = ([, top]) => top >= 0 && top < innerHeight;
  // A container that starts above the screen can grow in between, so it is the last resort.
  return [...measured.filter(starts), ...measured.filter(([, top]) => top < 0)];
}

function update(old, fresh, release) {
  const pass = { release, held: false, partial: false };
  const marks = landmarks(old);
  patch(old, fresh, pass);
  const [mark, top] = marks.find(([element]) => element.checkVisibility()) ?? [];
  if (mark) scrollBy(0, mark.getBoundingClientRect().top - top);
  return pass;
}
