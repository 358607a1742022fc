// Mismatches by cause, and their samples side by side.
import { align, common, layOut, text } from "./diff.js";
import { card, choice, empty, h } from "./dom.js";
import { age, moment, number, plural } from "./format.js";
import { change, openCause, refresh } from "./state.js";

// context is how many equal lines stay beside a difference.
const context = 2;
const rowsShown = 200;

export function causes(view) {
  const { diffs } = view;
  if (!diffs?.groups.length) return card("causes", "Mismatches", null, empty(diffs ? "The two sides have not disagreed." : "Loading…"));
  const cause = (g) => {
    const open = view.cause?.id === g.id;
    return h("li",
      h("button.cause", { "aria-expanded": String(open), onclick: () => openCause(view, open ? null : g.id) },
        h("span", h("code", g.path), h("span.tag", g.kind), g.accepted && h("span.badge.good", "accepted"),
          g.covered === "all" && h("span.badge.good", "covered by a rule"), g.only_noise && h("span.badge.warn", "noise")),
        h("span.muted.where", g.endpoints?.[0], g.endpoints?.length > 1 && ` and ${g.endpoints.length - 1} more`),
        h("span.number", h("b", `${number(g.count)}×`), h("span.muted", ` ${age(g.last)} ago`))),
      open && g.accepted && h("p.muted.why", `Accepted: ${g.accepted.why}`),
      open && samples(view.cause, `group ${g.id}`));
  };
  const more = () => {
    view.top += 25;
    refresh();
  };
  return card("causes", "Mismatches", h("span.muted", `${plural(diffs.causes, "open cause")}, over all stages`),
    h("ol", diffs.groups.map(cause)),
    diffs.total > diffs.groups.length && h("button.quiet.more", { onclick: more }, `Show more (${number(diffs.total - diffs.groups.length)} left)`));
}

// samples shows what openCause or openChange has fetched.
export function samples(opened, note) {
  if (!opened.samples?.length) return empty(opened.problem?.message ?? (opened.samples ? "No sample is kept." : "Loading…"));
  const s = opened.samples[opened.index];
  const pick = (index) => change(opened, { index, unfolded: false, shown: rowsShown });
  return h("div.sample",
    h("header",
      h("code.request", s.method && s.target ? `${s.method} ${text(s.target)}` : s.function?.name ?? s.endpoint ?? "A call"),
      h("span.muted", [s.at && moment(s.at), note].filter(Boolean).join(", ")),
      opened.samples.length > 1 && choice("Sample", opened.samples.map((_, i) => [i, i + 1]), opened.index, pick)),
    h("div.sides", h("div.pair.names", h("div", h("i.legacy.area"), "Legacy"), h("div", h("i.go.area"), "Go")),
      sectionsOf(s).map((section) => [h("h4", section.title), rows(section.rows, opened)])),
    h("details", h("summary", "The call"), h("pre", call(s)), s.curl && h("pre", s.curl)));
}

const laidOut = new WeakMap();

// sectionsOf knows HTTP replies. A side of any other shape is shown as its JSON.
function sectionsOf(s) {
  if (!laidOut.has(s)) {
    const both = (lines, key) => align(lines(s.legacy), lines(s.go), key);
    const ignoringComma = (line) => line.replace(/,$/, "");
    const differences = s.differences ?? [];
    const json = [s.legacy, s.go].every((side) => side?.body?.format === "json" || side?.body?.view);
    const sections = [{ title: "Differences that count", rows: differences.map((d) => [d.legacy, d.go].map((value) => `${d.path} = ${value}`).concat(true)) }];
    if (!s.function && s.legacy?.status && s.go?.status) {
      sections.push({ title: "Status and headers", rows: head(s, differences) }, { title: "Body", rows: both((side) => body(side.body), json ? ignoringComma : undefined) });
    } else {
      sections.push({ title: "Result", rows: both(result, ignoringComma) });
    }
    laidOut.set(s, sections.filter((section) => section.rows.length > 0));
  }
  return laidOut.get(s);
}

// head pairs fields by name, and marks only those that count: Date and the like always differ.
function head(s, differences) {
  const counted = new Set(differences.map((d) => d.path.toLowerCase().replace(/^cookie:.*/s, "header:set-cookie")));
  const rows = [[`${s.legacy.status}`, `${s.go.status}`, counted.has("status")]];
  for (const kind of ["header", "trailer"]) {
    const sides = [s.legacy, s.go].map((side) => side[`${kind}s`] ?? []);
    for (const name of [...new Set(sides.flat().map((f) => f.name.toLowerCase()))].sort()) {
      const [left, right] = sides.map((fields) => fields.filter((f) => f.name.toLowerCase() === name).map(field).join("\n") || undefined);
      rows.push([left, right, counted.has(`${kind}:${name}`)]);
    }
  }
  return rows;
}

const field = (f) => `${f.name}: ${text(f.value)}`;

function body(b) {
  if (!b) return [];
  if (b.view) return layOut(text(b.view)).split("\n");
  if (b.text) return (b.format === "json" ? layOut(text(b.text)) : text(b.text)).split("\n");
  if (!b.size) return [];
  return [`(${plural(b.size, "byte")}, ${b.format ?? "unknown"}${b.dropped ? ", not kept" : ""})`, ...(b.sha256 ? [`SHA-256 ${b.sha256}`] : [])];
}

function result(side) {
  const { status, headers, body: content, ...rest } = side?.constructor === Object ? side : { value: side };
  if (status) rest.status = status;
  return [...body(content), ...(Object.keys(rest).length > 0 ? layOut(JSON.stringify(rest)).split("\n") : [])];
}

function call(s) {
  const { method, target, host, headers, body: content, legacy, go, differences, curl, endpoint, at, route, mark, added, ...rest } = s;
  const lines = [`${method ?? ""} ${text(target)}`.trim(), host && `Host: ${text(host)}`, ...(headers ?? []).map(field)].filter(Boolean);
  return [lines.join("\n"), body(content).join("\n"), result(rest).join("\n")].filter(Boolean).join("\n\n");
}

// rows folds long runs of equal lines.
function rows(all, opened) {
  const near = (i) => opened.unfolded || all.slice(Math.max(0, i - context), i + context + 1).some((row) => row[2]);
  const limit = opened.shown ?? rowsShown;
  const shown = [];
  let i = 0;
  while (i < all.length && shown.length < limit) {
    let end = i;
    while (end < all.length && !near(end)) end++;
    if (end - i > 1) {
      shown.push(h("button.fold", { onclick: () => change(opened, { unfolded: true }) }, `${number(end - i)} lines with no difference that counts`));
      i = end;
    } else {
      shown.push(pair(...all[i++]));
    }
  }
  return [shown, i < all.length && h("button.fold", { onclick: () => change(opened, { shown: 5 * limit }) }, `${number(all.length - i)} more lines`)];
}

function pair(left, right, differs) {
  const letters = differs && [left, right].map((line) => [...(line ?? "")]);
  const [start, end] = differs ? common(...letters) : [];
  const cell = (line, i) => {
    if (line === undefined) return h("pre.absent");
    if (!differs) return h("pre", line);
    const part = (from, to) => letters[i].slice(from, to).join("");
    const stop = letters[i].length - end;
    return h("pre", part(0, start), stop > start && h("mark", part(start, stop)), part(stop));
  };
  return h("div.pair", { class: differs && "differs" }, cell(left, 0), cell(right, 1));
}
