// Views return descriptions of elements, and patch makes the page match them. Elements are kept where they can be, so
// focus, scrolling and selected text survive a refresh. A string only ever becomes a text node.

// h("p.note", {title: "…"}, "text", …) describes an element. The properties are optional, and false or null children
// are left out.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const props = children[0]?.constructor === Object ? { ...children.shift() } : {};
  props.class = [...classes, props.class].filter(Boolean).join(" ") || null;
  return new Described(tag, props, children);
}

class Described {
  constructor(tag, props, children) {
    Object.assign(this, { tag, props, children });
  }
}

// Characters that would hide, or would reorder the text around them, are spelled out.
const unseen = /[^\P{Cc}\n\t]|[\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu;
const visible = (text) => text.replace(unseen, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);

const applied = new WeakMap();

export function patch(parent, ...children) {
  const wanted = children.flat(Infinity);
  let node = parent.firstChild;
  for (const child of wanted) {
    const described = child instanceof Described;
    if (!node || (node.localName ?? "") !== (described ? child.tag : "")) {
      const fresh = described ? create(parent, child.tag) : document.createTextNode("");
      parent.insertBefore(fresh, node);
      node?.remove();
      node = fresh;
    }
    if (described) {
      update(node, child.props);
      patch(node, child.children);
    } else {
      // What is left out keeps its place as empty text, so that its siblings keep theirs.
      const text = child === false || child == null ? "" : visible(String(child));
      if (node.data !== text) node.data = text;
    }
    node = node.nextSibling;
  }
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function create(parent, tag) {
  return document.createElementNS(tag === "svg" ? "http://www.w3.org/2000/svg" : parent.namespaceURI, tag);
}

function update(element, props) {
  const before = applied.get(element) ?? {};
  for (const name of Object.keys({ ...before, ...props })) {
    const value = props[name];
    if (value === before[name]) continue;
    if (name.startsWith("on")) element[name] = value ?? null;
    else if (name.startsWith("--")) element.style.setProperty(name, value ?? "");
    else if (value === false || value == null) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : value);
  }
  applied.set(element, props);
}

export function card(kind, title, aside, ...content) {
  return h(`section.card.${kind}`, h("header", h("h3", title), aside), content);
}

// A heading that starts with ">" is of a column of numbers.
export function table(headings, rows) {
  const align = (i) => ({ class: headings[i].startsWith(">") && "number" });
  return h("div.scroll", h("table",
    h("thead", h("tr", headings.map((text, i) => h("th", align(i), text.replace(">", ""))))),
    h("tbody", rows.map((cells) => h("tr", cells.map((cell, i) => h("td", align(i), cell)))))));
}

export function choice(label, options, current, choose) {
  return h("div.choice", { role: "group", "aria-label": label }, options.map(([value, text]) =>
    h("button", { type: "button", "aria-pressed": String(value === current), onclick: () => choose(value) }, text)));
}

export const empty = (text) => h("p.empty", text);
