// What the page knows, and how it keeps that fresh.
import { about, call, signedIn } from "./api.js";

export const state = {
  status: null,
  steps: {},
  routes: null,
  updated: null,
  // problem is why the last refresh failed, and notice is the outcome of the last move.
  problem: null,
  notice: null,
  // view is all that belongs to the chosen migration. It is replaced whole, so a late answer lands in the old one.
  view: null,
  minutes: 15,
  hover: null,
};

export const changes = new EventTarget();

export function change(target, fields) {
  Object.assign(target, fields);
  changes.dispatchEvent(new Event("change"));
}

export const causesShown = 6;

// choose shows the migration that the URL names, or else the one that most needs a look.
export function choose() {
  const all = state.status?.migrations ?? [];
  const named = (name) => all.find((m) => m.name === name);
  const wanted = new URLSearchParams(location.hash.slice(1)).get("migration");
  const m = named(wanted) ?? named(state.view?.name) ?? all.find((m) => m.held) ?? all[0];
  if (m?.name !== state.view?.name) change(state, { view: m ? { name: m.name, top: causesShown } : null, hover: null });
}

let asked = 0;
let shown = 0;

export async function refresh() {
  if (!signedIn()) return change(state, {});
  const turn = ++asked;
  try {
    const [status, steps, routes] = await Promise.all([call("api/migrations"), call("steps"), call("api/routes")]);
    if (turn < shown) return;
    shown = turn;
    change(state, { status, steps, routes, updated: Date.now() });
    choose();
    if (state.view) await refreshView(state.view);
    change(state, { problem: null });
  } catch (problem) {
    change(state, { problem });
  }
}

async function refreshView(view) {
  const [series, diffs, history] = await Promise.all(["series", `diffs?top=${view.top}`, "history"].map((rest) => call(about(view.name, rest))));
  change(view, { series, diffs, history: history.changes });
  if (view.cause === undefined && diffs.groups.length > 0) await openCause(view, diffs.groups[0].id);
}

// Samples are fetched once, so that they do not change while they are being read.
async function open(view, field, id, path, samplesOf) {
  const opened = id === null ? null : { id, index: 0 };
  change(view, { [field]: opened });
  if (!opened) return;
  try {
    change(opened, { samples: samplesOf(await call(about(view.name, path))) ?? [] });
  } catch (problem) {
    change(opened, { problem });
  }
}

export const openCause = (view, id) => open(view, "cause", id, `diffs?group=${encodeURIComponent(id)}`, (d) => d.groups[0].samples);
export const openChange = (view, id) => open(view, "change", id, `history/${id}`, (h) => h.changes[0].samples);
