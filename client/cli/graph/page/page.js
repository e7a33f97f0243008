// The meshes side by side, the table of collectives, and the start.
"use strict";

const GROUPS_AT_FIRST = 5;
const GROUPS_AT_ONCE = 200;

const planned = data.plans.filter((plan) => !plan.error);

function figure(label, amountOf, plan, format, drawBar) {
  const amounts = planned.map(amountOf);
  const amount = amountOf(plan);
  const isLeast = amounts.every((other) => amount <= other) && amount < largest(amounts);
  return element("span.figure",
    element("span.faint", label),
    element("span.amount", format(amount), isLeast && element("span.least", "least")),
    drawBar(largest(amounts)));
}

function meshCard(plan) {
  const name = element("b", plan.mesh.replace(/,/g, " × "));
  if (plan.error) return element("div.card.failed", element("span.top", name, "failed"), plan.error);
  const { totals } = plan;
  const times = plan.groups.reduce((times, group) => addTime(times, group.kind, group.time_us), new Map());
  const memory = [["inputs", totals.input_bytes], ["activations", totals.peak_bytes - totals.input_bytes]];
  const step = totals.step && [["inputs", totals.step.computing_us], ["activations", totals.step.time_us - totals.step.computing_us]];
  const facts = [
    counted(sum(Object.values(totals.collectives)), "collective"),
    ...Object.entries(plan.bytes_over).map(([over, bytes]) => `${bytesText(bytes)} over ${over}`),
    ...Object.entries(totals.step?.memory ?? {}).map(([kind, bytes]) => `${kind} ${bytesText(bytes)}`),
    ...(totals.step ? [`computing ${timeText(totals.step.computing_us)}`] : []),
    ...(totals.symbolic ? ["sizes that depend on data are taken from hints or bounds"] : []),
  ];
  const card = button("card", () => showPlan(plan),
    element("span.top", name, element("span.faint", counted(plan.ranks, "rank"))),
    totals.step
      ? figure(`est. step on ${totals.step.gpu}`, (plan) => plan.totals.step.time_us, plan, timeText, (full) => bar(step, full))
      : figure("est. time in collectives", (plan) => plan.totals.time_us, plan, timeText, (full) => timeBar(times, full)),
    figure("peak memory", (plan) => plan.totals.peak_bytes, plan, bytesText, (full) => bar(memory, full)),
    element("span.facts.faint", facts.map((fact) => element("span", fact))));
  card.setAttribute("aria-pressed", plan === browser.plan);
  return card;
}

// The group's op in the first layer, although the backward pass reaches that last.
function exampleOf(group) {
  const start = (step) => step.owner.steps[0].index;
  return group.steps.map((index) => steps[index]).reduce((a, b) => (start(b) < start(a) ? b : a));
}

function needOf(group) {
  if (!group.op) return [element("b", group.output), " must end as"];
  if (group.asked) return [element("b", "the plan"), " asks for"];
  return [element("b", opText(group.op)), ` needs ${group.argument} as`];
}

function groupRow(plan, group) {
  const step = exampleOf(group);
  const share = (100 * group.time_us) / (plan.totals.time_us || 1);
  const row = element("tr.clickable",
    element("td.cost",
      element("div", element("b", timeText(group.time_us)), element("span.faint", share < 1 ? "<1%" : `${Math.round(share)}%`)),
      bar([[group.kind, group.time_us]], plan.groups[0].time_us)),
    element("td.tight", kindLabel(group.kind), ` over ${group.over}`,
      element("div.faint", `${countText(group.count)} × ${bytesText(group.bytes / group.count)}`)),
    element("td", button("link", null, group.module || (group.chosen === undefined ? "the model" : step.name)), element("div.faint", group.phase)),
    group.chosen === undefined
      ? element("td", group.why)
      : element("td", needOf(group), " ", chip(group.chosen), ", but it is ", chip(group.given || "R"),
        element("div.faint", element("code", group.tensor), group.origin && ` is ${group.origin}`)));
  row.onclick = () => revealStep(step);
  return row;
}

function drawGroups(plan, count) {
  const headings = ["est. time", "collective", "where", "why"].map((text) => element("th", text));
  const rest = plan.groups.length - count;
  byId("groups-note").textContent = plan.groups.length ? "Repeats over layers are counted together." : "";
  byId("groups").replaceChildren(element("div",
    plan.groups.length
      ? table(headings, plan.groups.slice(0, count).map((group) => groupRow(plan, group)))
      : element("p.none", "No data moves between ranks."),
    rest > 0 && button("more", () => drawGroups(plan, count + GROUPS_AT_ONCE), `${countText(rest)} more`)));
}

function showPlan(plan) {
  drawModules(plan);
  drawGroups(plan, GROUPS_AT_FIRST);
  drawTimeline(plan);
  byId("meshes").replaceChildren(...data.plans.map(meshCard));
}

document.title = `${data.title} · shardprop`;
byId("title").textContent = data.title;
byId("size").textContent = `${counted(data.nodeCount, "op")} on ${counted(data.inputCount, "input")}`;
showPlan(planned[0]);
const costliest = planned[0].groups.find((group) => group.op) ?? planned[0].groups[0];
if (costliest) chooseStep(exampleOf(costliest));
addEventListener("resize", () => drawTimeline(browser.plan));
