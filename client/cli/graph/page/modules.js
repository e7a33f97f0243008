// The tree of modules, and the ops of the chosen one. Only what is open is drawn.
"use strict";

const OPS_AT_ONCE = 100;
const LINES_AT_FIRST = 12;
const CHILDREN_AT_ONCE = 500;

function newModule(name, parent) {
  return { name, parent, children: new Map(), steps: [], ops: 0, open: !parent, limit: CHILDREN_AT_ONCE };
}

// A module's `steps` include those of the modules inside it.
const root = newModule("whole model", null);
for (const step of steps) {
  let module = root;
  for (const name of step.module ? step.module.split(".", 64) : []) {
    if (!module.children.has(name)) module.children.set(name, newModule(name, module));
    module = module.children.get(name);
  }
  step.owner = module;
  for (; module; module = module.parent) {
    module.steps.push(step);
    module.ops += step.op ? 1 : 0;
  }
}

const browser = { plan: null, module: root, marked: null, times: new Map() };

function* ancestry(module) {
  for (; module; module = module.parent) yield module;
}

function moveLine(group) {
  const amounts = `${bytesText(group.bytes / group.count)} · ${timeText(group.each_us)}`;
  return element("div.move", kindLabel(group.kind), ` over ${group.over} `, element("span.faint.tight", amounts));
}

// Its bar is full at `full`, the time of the costliest among its siblings.
function moduleRow(module, depth, full) {
  const times = browser.times.get(module);
  const toggle = button("toggle", () => {
    module.open = !module.open;
    drawTree();
  });
  toggle.disabled = !module.children.size;
  toggle.setAttribute("aria-expanded", module.open);
  toggle.setAttribute("aria-label", `modules in ${module.name}`);
  const choose = () => {
    Object.assign(browser, { module, marked: null });
    module.open = true;
    byId("search").value = "";
    drawTree();
    drawOps();
  };
  const row = element(module === browser.module ? "div.module.chosen" : "div.module", toggle,
    button("name", choose,
      element("span.label", module.name),
      element("span.faint", countText(module.ops)),
      times ? timeBar(times, full) : element("span.bar.empty"),
      element("span.time", times && timeText(sum(times.values())))));
  row.style.paddingLeft = `${4 + 14 * depth}px`;
  return row;
}

function costliestOf(modules) {
  return largest(modules.map((module) => sum(browser.times.get(module)?.values() ?? [])));
}

function* moduleRows(module, depth, full) {
  yield moduleRow(module, depth, full);
  if (!module.open) return;
  const children = [...module.children.values()];
  const costliest = costliestOf(children);
  for (const child of children.slice(0, module.limit)) yield* moduleRows(child, depth + 1, costliest);
  if (children.length > module.limit)
    yield button("more", () => {
      module.limit += CHILDREN_AT_ONCE;
      drawTree();
    }, `${countText(children.length - module.limit)} more`);
}

function drawTree() {
  const heading = element("div.module.titles", element("span.label", "module"), element("span", "ops"), element("span.wide", "est. time"));
  byId("tree").replaceChildren(element("div", heading, [...moduleRows(root, 0, costliestOf([root]))]));
}

function operandLine(step, [name, tensor, given, chosen], index) {
  const source = step.sources[index];
  const label = name || "value";
  const link = typeof source === "number"
    ? button("link", () => revealStep(steps[source]), label)
    : element("span.faint", label);
  link.title = `from ${typeof source === "number" ? steps[source].name : source || "the call"}`;
  return element("div", link, " ", element("code", tensor), " ", placements(given, chosen));
}

function outputLine([tensor, placed, local]) {
  return element("div", element("code", tensor), " ", placements(placed),
    local && !tensor.endsWith(local) && element("div.faint", "local ", element("code", local)));
}

// A foreach op can have thousands of tensors.
function few(items, draw) {
  const lines = (start, end) => items.slice(start, end).map((item, index) => draw(item, start + index));
  if (items.length <= LINES_AT_FIRST) return lines(0);
  const rest = element("div", button("link", () => rest.replaceWith(element("div", lines(LINES_AT_FIRST))),
    `${countText(items.length - LINES_AT_FIRST)} more`));
  return [lines(0, LINES_AT_FIRST), rest];
}

function opRow(step) {
  const [operands, outputs] = data.pool[browser.plan.signatures[step.index]];
  const moves = browser.plan.moves.get(step.index) ?? [];
  const live = browser.plan.live[step.index];
  const place = step.owner === browser.module ? step.phase : placeText(step);
  const row = element("tr",
    element("td", element("b", step.op ? opText(step.op) : step.name), element("div.faint", place)),
    element("td", few(operands, (operand, index) => operandLine(step, operand, index)), few(moves, moveLine)),
    element("td", few(outputs, outputLine)),
    element("td.number", live !== undefined && bytesText(live)));
  row.firstChild.title = `${step.name} ${step.op}`;
  row.classList.toggle("marked", step === browser.marked);
  return row;
}

function matchingSteps() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const onlyMoving = byId("moving").checked;
  return (words.length ? root : browser.module).steps.filter((step) => {
    if (onlyMoving && !browser.plan.moves.has(step.index)) return false;
    if (!words.length) return true;
    step.text ??= `${step.name} ${step.op} ${placeText(step)}`.toLowerCase();
    return words.every((word) => step.text.includes(word));
  });
}

function drawOps(page) {
  const found = matchingSteps();
  page ??= Math.floor(Math.max(found.indexOf(browser.marked), 0) / OPS_AT_ONCE);
  const [start, end] = [page * OPS_AT_ONCE, (page + 1) * OPS_AT_ONCE];
  const headings = [element("th", "op"), element("th", "inputs"), element("th", "outputs"), element("th.number", "memory")];
  const pane = byId("ops");
  pane.replaceChildren(element("div",
    start > 0 && button("more", () => drawOps(page - 1), `${countText(start)} earlier`),
    found.length ? table(headings, found.slice(start, end).map(opRow)) : element("p.none", "No op here matches."),
    end < found.length && button("more", () => drawOps(page + 1), `${countText(found.length - end)} later`)));
  scrollWithin(pane, ".marked", 1);
}

// Leaves this many rows above the target, under the pane's sticky heading.
function scrollWithin(pane, selector, rowsAbove) {
  let row = pane.querySelector(selector);
  pane.scrollTop = 0;
  if (!row) return;
  while (rowsAbove-- && row.previousElementSibling) row = row.previousElementSibling;
  const heading = pane.querySelector("th, .titles");
  pane.scrollTop = row.getBoundingClientRect().top - heading.getBoundingClientRect().bottom;
}

function chooseStep(step) {
  Object.assign(browser, { module: step.owner, marked: step });
  for (const module of ancestry(step.owner)) {
    module.open = true;
    if (module.parent) module.parent.limit = Math.max(module.parent.limit, [...module.parent.children.values()].indexOf(module) + 1);
  }
  byId("search").value = "";
  byId("moving").checked &&= browser.plan.moves.has(step.index);
  drawTree();
  drawOps();
  scrollWithin(byId("tree"), ".chosen", 8);
}

function revealStep(step) {
  if (!step) return;
  chooseStep(step);
  byId("browser").scrollIntoView({ behavior: "smooth", block: "nearest" });
}

function drawModules(plan) {
  Object.assign(browser, { plan, times: new Map() });
  for (const [step, groups] of plan.moves)
    for (const module of ancestry(steps[step].owner))
      for (const group of groups)
        browser.times.set(module, addTime(browser.times.get(module) ?? new Map(), group.kind, group.each_us));
  drawTree();
  drawOps();
}

byId("search").oninput = byId("moving").onchange = () => drawOps();
