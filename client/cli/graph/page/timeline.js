// The chart: memory op by op, and under it a lane of collectives for each mesh dimension.
"use strict";

const CHART = { left: 68, right: 8, top: 24, memory: 164, gap: 12, lane: 30, binWidth: 3 };

function shape(tag, name, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.setAttribute("class", name);
  made.textContent = text;
  return made;
}

function chartScales(width) {
  const plot = width - CHART.left - CHART.right;
  const plans = data.plans.filter((plan) => !plan.error);
  const most = largest(plans.map((plan) => plan.totals.peak_bytes)) || 1;
  const unit = 1024 ** Math.floor(Math.log2(most) / 10);
  const spacings = [0.25, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500].map((count) => count * unit);
  const tick = spacings.find((spacing) => most / spacing < 5);
  const top = most * 1.08;
  return {
    plans,
    plot,
    tick,
    top,
    x: (step) => CHART.left + (plot * step) / Math.max(steps.length, 1),
    y: (bytes) => CHART.top + CHART.memory * (1 - bytes / top),
    stepAt: (x) => Math.floor(((x - CHART.left) * steps.length) / plot),
  };
}

// Each pixel shows the most of its ops, so that no peak is lost.
function memoryPath(live, scales) {
  const span = Math.max(1, Math.floor(steps.length / scales.plot));
  let path = "";
  for (let start = 0; start < live.length; start += span) {
    const y = scales.y(largest(live.slice(start, start + span))).toFixed(1);
    const end = Math.min(start + span, live.length);
    path += `${start ? "L" : "M"}${scales.x(start).toFixed(1)},${y}H${scales.x(end).toFixed(1)}`;
  }
  return path;
}

function* phaseShapes(scales, bottom) {
  for (let start = 0, end = 0; start < steps.length; start = end) {
    while (end < steps.length && steps[end].phase === steps[start].phase) end++;
    const x = scales.x(start);
    const width = scales.x(end) - x;
    const name = steps[start].phase;
    if (start && width > 4) yield shape("line", "divide", { x1: x, x2: x, y1: 4, y2: bottom });
    if (width > 6.5 * name.length + 6) yield shape("text", "phase", { x: x + 6, y: 13 }, name);
  }
}

function* memoryShapes(plan, scales) {
  const right = CHART.left + scales.plot;
  for (let bytes = 0; bytes <= scales.top; bytes += scales.tick) {
    const y = scales.y(bytes);
    yield shape("line", "grid", { x1: CHART.left, x2: right, y1: y, y2: y });
    yield shape("text", "axis", { x: CHART.left - 8, y: y + 4 }, bytes ? bytesText(bytes) : "0");
  }
  if (!plan.live.length) return;
  const path = memoryPath(plan.live, scales);
  const inputs = scales.y(plan.totals.input_bytes);
  const width = scales.x(plan.live.length) - CHART.left;
  yield shape("path", "activations", { d: `${path}V${inputs}H${CHART.left}Z` });
  yield shape("rect", "inputs", { x: CHART.left, y: inputs, width, height: scales.y(0) - inputs });
  for (const other of scales.plans.filter((other) => other !== plan))
    yield shape("path", "other", { d: memoryPath(other.live, scales) });
  yield shape("path", "memory", { d: path });

  const bytes = plan.totals.peak_bytes;
  const peak = plan.live.includes(bytes) ? plan.live.indexOf(bytes) : steps.length - 1;
  const [x, y] = [scales.x(peak + 0.5), scales.y(bytes)];
  const label = `peak ${bytesText(bytes)} at ${opText(steps[peak].op) || "the end"}`;
  const onLeft = x > CHART.left + scales.plot * 0.6;
  yield shape("circle", "peak", { cx: x, cy: y, r: 4 });
  yield shape("text", onLeft ? "peak end" : "peak", { x: x + (onLeft ? -9 : 9), y: y - 6 }, label);
}

// For each lane, from a bin's first step to the times of its collectives.
function binCollectives(plan, span) {
  const lanes = new Map(Object.keys(plan.bytes_over).map((name) => [name, new Map()]));
  for (const group of plan.groups) {
    const bins = lanes.get(group.over);
    for (const step of group.steps) {
      const start = step - (step % span);
      bins.set(start, addTime(bins.get(start) ?? new Map(), group.kind, group.each_us));
    }
  }
  return lanes;
}

function* laneShapes(plan, scales) {
  const span = Math.max(1, Math.ceil((CHART.binWidth * steps.length) / scales.plot));
  const width = Math.min(scales.x(span) - CHART.left - 0.75, 24);
  let floor = CHART.top + CHART.memory + CHART.gap;
  for (const [name, bins] of binCollectives(plan, span)) {
    floor += CHART.lane;
    const most = largest([...bins.values()].map((times) => sum(times.values())));
    const label = name.replace(/^(mesh )?dimension/, "dim").slice(0, 9);
    yield shape("text", "axis", { x: CHART.left - 8, y: floor - 6 }, label);
    yield shape("line", "grid", { x1: CHART.left, x2: scales.x(steps.length), y1: floor, y2: floor });
    for (const [start, times] of bins) {
      const x = (scales.x(start) + scales.x(start + span) - width) / 2;
      // By its root, so that one huge collective does not flatten the rest.
      const total = sum(times.values());
      const room = (CHART.lane - 6) * Math.sqrt(total / most);
      let y = floor;
      for (const kind of KINDS.filter((kind) => times.has(kind))) {
        const height = Math.max(1, (room * times.get(kind)) / total || 0);
        yield shape("rect", kind, { x, y: (y -= height), width, height });
      }
    }
  }
}

// Over the lanes, the pointer stands for the nearest op that moves data.
function stepUnder(event, plan, scales) {
  const box = event.currentTarget.getBoundingClientRect();
  const x = event.clientX - box.left;
  const index = scales.stepAt(x);
  if (event.clientY - box.top > CHART.top + CHART.memory)
    for (let away = 0; away <= scales.stepAt(x + 6) - index; away++)
      for (const near of [index - away, index + away]) if (plan.moves.has(near)) return steps[near];
  return steps[index];
}

function showTip(plan, step, x, width) {
  const tip = byId("tip");
  const live = plan.live[step.index];
  tip.replaceChildren(element("div",
    element("b", step.name),
    element("div.faint", placeText(step)),
    live !== undefined && element("div", `${bytesText(live)} in use`),
    (plan.moves.get(step.index) ?? []).slice(0, 6).map(moveLine)));
  tip.style.left = x < width / 2 ? `${x + 12}px` : "";
  tip.style.right = x < width / 2 ? "" : `${width - x + 12}px`;
}

function drawTimeline(plan) {
  const svg = byId("timeline").firstElementChild;
  const width = Math.max(svg.clientWidth, 200);
  const scales = chartScales(width);
  const lanes = Object.keys(plan.bytes_over).length;
  const height = CHART.top + CHART.memory + CHART.gap + lanes * CHART.lane + 2;
  const cursor = shape("line", "cursor", { x1: -1, x2: -1, y1: CHART.top, y2: height });
  svg.setAttribute("height", height);
  svg.replaceChildren(
    ...phaseShapes(scales, height), ...memoryShapes(plan, scales), ...laneShapes(plan, scales), cursor);

  const point = (step) => {
    const x = step ? scales.x(step.index + 0.5) : -1;
    for (const end of ["x1", "x2"]) cursor.setAttribute(end, x);
    byId("tip").hidden = !step;
    if (step) showTip(plan, step, x, width);
  };
  svg.onpointermove = (event) => point(stepUnder(event, plan, scales));
  svg.onpointerleave = () => point(null);
  svg.onclick = (event) => revealStep(stepUnder(event, plan, scales));

  const key = (name, text) => element("span.kind", element(`i.${name}`), text);
  byId("legend").replaceChildren(element("div",
    key("inputs", "inputs and weights"),
    key("activations", "activations and gradients"),
    scales.plans.length > 1 && key("other", "other meshes"),
    KINDS.filter((kind) => plan.totals.collectives[kind]).map(kindLabel)));
}
