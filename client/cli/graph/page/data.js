// Unpacks what page.c wrote.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);

// The graph's nodes and then its outputs, which have no op.
const steps = data.steps.map(([name, op, module, phase, ...sources], index) => ({
  index,
  name,
  op: data.pool[op],
  module: data.pool[module],
  phase: data.pool[phase],
  sources,
}));

// Gives each plan `moves`, from a step to the groups of its collectives.
for (const plan of data.plans.filter((plan) => !plan.error)) {
  plan.moves = new Map();
  for (const group of plan.groups) {
    group.each_us = group.time_us / group.count;
    for (const step of group.steps) {
      if (!plan.moves.has(step)) plan.moves.set(step, []);
      plan.moves.get(step).push(group);
    }
  }
}

// Adds a collective's time to a map from kinds to times.
function addTime(times, kind, us) {
  return times.set(kind, (times.get(kind) ?? 0) + us);
}

const sum = (numbers) => [...numbers].reduce((total, number) => total + number, 0);
const largest = (numbers) => [...numbers].reduce((most, number) => Math.max(most, number), 0);
