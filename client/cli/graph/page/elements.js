// Amounts, and the small parts of the page. Names reach it only as text nodes, never as markup.
"use strict";

const KINDS = ["all_reduce", "all_gather", "reduce_scatter", "all_to_all"];

const byId = (id) => document.getElementById(id);

function scaled(value, step, units) {
  let unit = 0;
  for (; value >= 999.5 && unit < units.length - 1; unit++) value /= step;
  return `${value < 999.5 ? Number(value.toPrecision(3)) : Math.round(value)} ${units[unit]}`;
}

const bytesText = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"]);
const timeText = (us) => scaled(us, 1000, ["µs", "ms", "s"]);
const countText = (count) => count.toLocaleString("en-US");
const counted = (count, noun) => `${countText(count)} ${noun}${count === 1 ? "" : "s"}`;
const opText = (op) => op.replace(/^aten\./, "").replace(/\.[^.]*$/, "");
const placeText = ({ module, phase }) => [module, phase].filter(Boolean).join(" · ");

// element("td.number", child…). A child may be a string, an element, a list of them or nothing.
function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  for (const child of children.flat(2)) if (child) made.append(child);
  return made;
}

function button(selector, action, ...children) {
  return Object.assign(element(`button.${selector}`, ...children), { onclick: action });
}

function table(headings, rows) {
  return element("table", element("thead", element("tr", headings)), element("tbody", rows));
}

function kindLabel(kind) {
  return element("span.kind", element(`i.${kind}`), kind);
}

// `parts` are [class, amount]; the bar is full at `full`.
function bar(parts, full) {
  const segments = parts.filter(([, amount]) => amount > 0).map(([name, amount]) => {
    const segment = element(`i.${name}`);
    segment.style.width = `${(100 * amount) / full}%`;
    return segment;
  });
  return element("span.bar", segments);
}

const timeBar = (times, full) => bar(KINDS.map((kind) => [kind, times.get(kind)]), full);

const chip = (text) => element("code.placements", text);

function placements(given, chosen) {
  if (!given || !chosen || given === chosen) return (chosen || given) && chip(chosen || given);
  return element("span.moved", chip(given), " → ", chip(chosen));
}
