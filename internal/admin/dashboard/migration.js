// One migration: where it stands, and the evidence.
import { charts } from "./charts.js";
import { card, empty, h, table } from "./dom.js";
import { age, agreement, duration, moment, number, percent, plural, rank, sum } from "./format.js";
import { askMove, askRollback } from "./moves.js";
import { causes, samples } from "./samples.js";
import { change, openChange, state } from "./state.js";

const rowsShown = 8;

export function verdict(m) {
  if (m.held) return { tone: "bad", text: "Rolled back" };
  if (m.stage === "done") return { tone: "good", text: "Done" };
  if (m.stage === "legacy") return { tone: "plain", text: "Not compared" };
  if (m.guard.verdict === "promote") return { tone: "good", text: "Promote" };
  return { tone: m.guard.against ? "warn" : "plain", text: "Not enough evidence" };
}

export function migration(m, view) {
  return h("div.migration", standing(m), charts(view), causes(view), evidence(m, view), endpoints(m, view), history(view));
}

function standing(m) {
  const stages = [...new Set(["legacy", "shadow", ...(state.steps[m.name] ?? []), m.stage, "done"])].sort((a, b) => rank(a) - rank(b));
  const next = stages[stages.indexOf(m.stage) + 1];
  const { tone, text } = verdict(m);
  return h("section.card.standing",
    h("header",
      h("div", h("h2", m.name), h("p.muted", { title: moment(m.since) }, `At ${m.stage} for ${age(m.since)}. `,
        m.held ? "Held until a person moves it." : m.guard.auto ? "The guard takes its steps." : "A person takes its steps.")),
      h("div.buttons",
        h("button", { id: "move", class: next && tone === "good" && "primary", onclick: () => askMove(m, next ?? m.stage) }, next ? `Move to ${next}…` : "Move…"),
        h("button.danger", { id: "rollback", onclick: () => askRollback(m) }, "Roll back…"))),
    h("ol.rail", { class: m.held && "held" }, stages.map((stage) => h("li", { class: rank(stage) <= rank(m.stage) && "reached" },
      h("button", { "aria-current": stage === m.stage && "step", title: `Move to ${stage}`, onclick: () => askMove(m, stage) }, stage)))),
    h("div.banner.verdict", { class: tone }, h("strong", text), h("span", m.guard.reason, !m.held && needs(m.guard.needs, " Still needed: "))),
    flag(m),
    totals(m));
}

function flag(m) {
  if (!m.flag) return null;
  if (m.stage === "done") return h("p.muted", { id: "flag" }, `At done, Go answers everyone, whatever the flag ${m.flag} says.`);
  if (m.flag_error) return h("p.banner.warn", { id: "flag" }, `The flag ${m.flag} picks nobody: ${m.flag_error}`);
  return h("p.muted", { id: "flag" }, `Within a share, Go answers only those for whom the flag ${m.flag} is on.`);
}

function needs({ calls, keys, seconds }, lead = "") {
  const wants = [calls > 0 && plural(calls, "call"), keys > 0 && plural(keys, "key"), seconds > 0 && `${duration(seconds)} of dwell`].filter(Boolean);
  return wants.length > 0 && h("span.needs", lead, wants.join(", "));
}

function totals(m) {
  const skipped = Object.entries(m.skipped ?? {}).sort((a, b) => b[1] - a[1]);
  const answered = m.answered.go + m.answered.legacy;
  const total = (id, name, value, note) => h("div", h("dt", name), h("dd", { id }, value), h("dd.note", note));
  return h("dl.totals",
    total("answered", "Answered by Go", percent(m.answered.go / answered),
      `of ${plural(answered, "call")}${m.fallbacks > 0 ? `; legacy took over ${number(m.fallbacks)}` : ""}`),
    total("compared", "Compared", number(m.compared), `of ${number(m.eligible)} eligible`),
    total("mismatched", "Mismatched", number(m.mismatched), m.compared > 0 ? `${percent(m.mismatched / m.compared)}, ${plural(m.causes, "cause")}` : "at this stage"),
    m.noise > 0 && total("noise", "Noise", number(m.noise), "legacy differs from itself"),
    total("skipped", "Skipped", number(sum(skipped, ([, n]) => n)), skipped.map(([why, n]) => `${why} ${number(n)}`).join(", ") || "none"));
}

// some returns the first rows of a table, and a button for the rest.
function some(view, field, rows) {
  const shown = view[field] ?? rowsShown;
  const more = h("button.quiet.more", { onclick: () => change(view, { [field]: shown + 100 }) }, `Show more (${number(rows.length - shown)} left)`);
  return [rows.slice(0, shown), rows.length > shown && more];
}

// The limit is at the middle of a gauge. The solid bar is the rate so far, and the pale one its upper bound.
function gauge({ count, of, bound, limit }) {
  if (limit >= 1) return h("span.muted", "not tested");
  if (of === 0) return h("span.muted", `no calls; limit ${percent(limit)}`);
  const width = (rate) => `${Math.min(100, (50 * rate) / limit)}%`;
  return h("div.gauge", { class: count / of > limit ? "bad" : bound <= limit ? "good" : count > 0 ? "warn" : "plain" },
    h("div", `${number(count)} of ${number(of)}`),
    h("div.track", { "--rate": width(count / of), "--bound": width(bound) }),
    h("small", `at most ${percent(bound)}; limit ${percent(limit)}`));
}

function evidence(m, view) {
  const [parts, more] = some(view, "partsShown", m.guard.parts.toSorted((a, b) => Boolean(b.reason) - Boolean(a.reason)));
  return card("evidence", "Evidence at this stage", h("span.muted", "At 99% confidence. Busy keys and repeated faults count for less."),
    parts.length === 0 ? empty("No route or function names this migration yet.") : table(["Route or function", ">Keys", "Mismatches", "Errors", "Slow calls"], parts.map((p) => [
      [h("code", p.name), p.build && h("span.tag", p.build), h("small", p.reason || "within its limits")],
      number(p.keys), gauge(p.mismatches), gauge(p.errors), gauge(p.slow),
    ])),
    more);
}

function endpoints(m, view) {
  const [rows, more] = some(view, "endpointsShown", m.endpoints);
  const finding = (e) => {
    if (e.groups.length > 0) return h("span.badge.bad", plural(e.groups.length, "cause"));
    if (e.failed > 0) return h("span.badge.warn", `${number(e.failed)} unanswered by Go`);
    if (e.noisy?.length > 0) return h("span.badge.warn", "noise");
    if (e.ready) return h("span.badge.good", "ready");
    return h("span.muted", e.writes && e.compared === 0 ? "writes" : "–");
  };
  return rows.length > 0 && card("endpoints", "Endpoints", h("span.muted", `${number(m.endpoints.filter((e) => e.ready).length)} of ${number(m.endpoints.length)} ready`),
    table(["Endpoint", ">Requests", ">Compared", ">Agree", "Finding"], rows.map((e) => [
      h("code", `${e.method} ${e.host ?? ""}${e.path}`.trim()), number(e.requests), number(e.compared), agreement(e), finding(e),
    ])),
    more);
}

function history(view) {
  const [rows, more] = some(view, "changesShown", view.history?.toReversed() ?? []);
  const entry = (c) => {
    const open = view.change?.id === c.id;
    return h("li",
      h("div.entry",
        h("time.muted", moment(c.at)),
        h("span", h("span.badge", { class: c.held ? "bad" : rank(c.stage) > rank(c.from) ? "good" : "plain" }, `${c.from} → ${c.stage}`)),
        h("span", h("strong", `By ${c.by === "guard" ? "the guard" : "a person"}${c.elsewhere ? ", on a replica" : ""}`), c.reason && `: ${c.reason} `,
          c.groups && h("button.link", { "aria-expanded": String(open), onclick: () => openChange(view, open ? null : c.id) }, open ? "Hide samples" : "Show samples"))),
      open && samples(view.change));
  };
  return card("history", "History", null, rows.length > 0 ? h("ol", rows.map(entry)) : empty("It has not been moved or rolled back."), more);
}
