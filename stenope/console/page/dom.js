// Building the page. Whatever comes from the server goes in as text, never as markup.

export const $ = (selector, root = document) => root.querySelector(selector);
export const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function shape(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

export const lines = (texts, className = "") => texts.map((text) => element("p", { className }, text));

/** Return a button. After a redraw, the one with the same key takes over the focus. */
export function action(text, key, onclick, subject = "") {
  const button = element("button", { type: "button", className: "small", ariaLabel: `${text} ${subject}`.trim(), onclick }, text);
  button.dataset.key = key;
  return button;
}

export function setText(node, text, className = "") {
  if (node.textContent !== text) node.textContent = text;
  node.className = className;
}

const drawn = new WeakMap();

/** Rebuild a node only when its data change, so that focus, selection and clicks survive. */
export function redraw(node, data, build) {
  const key = JSON.stringify(data ?? null);
  if (drawn.get(node) !== key) node.replaceChildren(...build(data));
  drawn.set(node, key);
}

/** Rows are {name, cells, remarks}, and are built when the data change. A cell is its content, or [content, class name]. */
export function fillTable(table, headers, data, rows) {
  const cell = (tag) => (given) => {
    const [content, className = ""] = [given].flat();
    return element(tag, { className }, content ?? "–");
  };
  const line = (tag, cells) => element("tr", {}, ...cells.map(cell(tag)));
  const group = ({ name, cells, remarks = [] }) => {
    const below = element("tr", {}, element("td", { colSpan: headers.length, className: "remarks" }, ...lines(remarks)));
    const body = element("tbody", {}, line("td", cells), ...(remarks.length ? [below] : []));
    body.dataset.name = name;
    return body;
  };
  redraw(table, data, () => [element("thead", {}, line("th", headers)), ...rows().map(group)]);
}

export function fillSelect(select, names, chosen) {
  redraw(select, names, () => names.map((name) => new Option(name, name)));
  if (select.value !== (chosen ?? "")) select.value = chosen ?? "";
}

/** Show a picture, and give its frame the picture's shape. */
export async function showPicture(image, address) {
  image.src = address;
  await image.decode().catch(() => {}); // A newer picture may have taken its place.
  image.parentElement.style.setProperty("--aspect", image.naturalWidth / image.naturalHeight || 1);
}

/** Show a false-colour picture above its scale. */
export function showMap(figure, map, label, unit = "") {
  const colours = element("i");
  colours.style.background = `linear-gradient(90deg,${map.gradient})`;
  const ends = [number(map.low), `${number(map.high)} ${unit}`].map((end) => element("span", {}, end));
  $(".scale", figure).replaceChildren(element("b", {}, label), ends[0], colours, ends[1]);
  return showPicture($("img", figure), map.uri);
}

export function number(value, digits = 3) {
  if (value == null) return "–";
  return String(Math.abs(value) >= 10 ** digits ? Math.round(value) : +value.toPrecision(digits));
}

export const milliseconds = (us) => number(us == null ? null : us / 1000, 6);

export function duration(seconds) {
  if (seconds < 90) return `${Math.ceil(seconds)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${number(seconds / 3600, 2)} h`;
}
