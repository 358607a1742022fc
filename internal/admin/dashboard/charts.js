// Traffic, latency and faults over time. The plots stretch with the page, so nothing is measured.
import { card, choice, empty, h } from "./dom.js";
import { brief, clock, milliseconds, percent, rank } from "./format.js";
import { change, state } from "./state.js";

export function charts(view) {
  const step = view.series?.step_seconds;
  // The last point is still being counted, and would look like a drop.
  const whole = view.series?.points.slice(0, -1).map((p) => ({ ...p, at: Date.parse(p.at) })) ?? [];
  const points = whole.filter((p) => p.at > whole.at(-1).at - state.minutes * 60_000);
  const range = choice("Time shown", [[5, "5 min"], [15, "15 min"], [60, "1 h"]], state.minutes, (minutes) => change(state, { minutes }));
  const busy = (p) => p.legacy.calls + p.go.calls + p.legacy.answered + p.go.answered > 0;
  if (!points.some(busy)) return card("charts", "Over time", range, empty("No traffic to plot yet."));

  const axis = timeAxis(points, step * 1000);
  const time = (side, field) => (p) => (p[side].calls > p[side].errors ? p[side][field] : NaN);
  const read = points.find((p) => p.at === state.hover) ?? points.findLast(busy);
  return card("charts", ["Over time ", h("span.muted", `Figures are of the ${step} s from ${clock(read.at)}, at ${read.stage}`)], range, h("div.plots",
    plot("traffic", "Answers a second", axis, read, brief, 1, [
      { name: "legacy", style: "legacy area", of: (p) => p.legacy.answered / step, base: (p) => p.go.answered / step },
      { name: "Go", style: "go area", of: (p) => p.go.answered / step },
    ]),
    plot("latency", "Latency", axis, read, milliseconds, 0.1, [
      { name: "legacy p50", style: "legacy", of: time("legacy", "p50_ms") },
      { name: "Go p50", style: "go", of: time("go", "p50_ms") },
      { name: "legacy p99", style: "legacy dashed", of: time("legacy", "p99_ms") },
      { name: "Go p99", style: "go dashed", of: time("go", "p99_ms") },
    ]),
    plot("faults", "Mismatches and errors", axis, read, percent, 0.01, [
      { name: "legacy errors", style: "legacy", of: (p) => p.legacy.errors / p.legacy.calls },
      { name: "Go errors", style: "go", of: (p) => p.go.errors / p.go.calls },
      { name: "mismatches", style: "bad", of: (p) => p.mismatched / p.compared },
    ])));
}

// timeAxis places times from 0 to 100.
function timeAxis(points, step) {
  const from = points[0].at;
  const to = points.at(-1).at + step;
  const x = (at) => Number(((100 * (at - from)) / (to - from)).toFixed(2));
  // A point has the stage at which its step ended, so the move was within that step.
  const moves = points.flatMap((p, i) => (i > 0 && p.stage !== points[i - 1].stage ? [{ at: p.at + step / 2, stage: p.stage, back: rank(p.stage) < rank(points[i - 1].stage) }] : []));
  return { points, step, from, to, x, moves };
}

// ceiling returns a round number, with a round half, that is no less than n.
function ceiling(n) {
  const unit = 10 ** Math.floor(Math.log10(n));
  return unit * ([1, 2, 3, 4, 5, 6, 8].find((m) => m * unit >= n) ?? 10);
}

function plot(id, title, axis, read, format, least, lines) {
  const { points, step, from, to, x, moves } = axis;
  const height = (line, p) => line.of(p) + (line.base?.(p) ?? 0);
  const top = ceiling(Math.max(least, ...lines.flatMap((line) => points.map((p) => height(line, p) || 0))));
  const y = (value) => (100 - (100 * value) / top).toFixed(2);

  // Each point holds for its whole step, and a step with no calls is a gap.
  const path = (line) => points.map((p, i) => {
    if (Number.isNaN(line.of(p))) return "";
    if (line.style.includes("area")) return `M${x(p.at)} ${y(line.base?.(p) ?? 0)}V${y(height(line, p))}H${x(p.at + step)}V${y(line.base?.(p) ?? 0)}Z`;
    const joined = points[i - 1]?.at === p.at - step && !Number.isNaN(line.of(points[i - 1]));
    return `${joined ? "V" : `M${x(p.at)} `}${y(line.of(p))}H${x(p.at + step)}`;
  }).join("");

  const point = (event) => {
    const box = event.currentTarget.getBoundingClientRect();
    const at = from + ((to - from) * (event.clientX - box.left)) / box.width;
    const hover = points.findLast((p) => p.at <= at)?.at;
    if (hover !== state.hover) change(state, { hover });
  };
  const labelled = (move, i) => (moves[i + 1] ? x(moves[i + 1].at) : Infinity) - x(move.at) > 3 * move.stage.length + 2;
  return h("figure", { id },
    h("figcaption", title),
    h("div.plot",
      h("div.scale", [top, top / 2].map((value) => h("span", format(value))), h("span", "0")),
      h("div.canvas", { onpointermove: point, onpointerleave: () => change(state, { hover: null }) },
        h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": title },
          h("path.grid", { d: "M0 0H100M0 50H100M0 100H100" }),
          lines.map((line) => h("path.line", { class: line.style, d: path(line) })),
          state.hover === read.at && h("path.cursor", { d: `M${x(read.at + step / 2)} 0V100` })),
        moves.map((move, i) => h("span.mark", { class: `${move.back ? "bad" : ""} ${x(move.at) > 85 ? "late" : ""}`, "--at": `${x(move.at)}%` }, labelled(move, i) && h("span", move.stage)))),
      h("div.times", h("span", clock(from)), h("span", clock(to)))),
    h("ul.legend", lines.map((line) => h("li", h("i", { class: line.style }), line.name, " ", h("b", Number.isNaN(line.of(read)) ? "–" : format(line.of(read)))))));
}
