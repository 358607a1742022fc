// The whole move, and the list of migrations.
import { card, h } from "./dom.js";
import { number, percent, plural, share, sum } from "./format.js";
import { verdict } from "./migration.js";
import { state } from "./state.js";

const split = (rate) => h("div.split", { "--share": `${100 * (rate || 0)}%` });

export function progress(all) {
  const calls = sum(all, (m) => m.answered.go + m.answered.legacy);
  const rate = sum(all, (m) => m.answered.go) / calls;
  const counts = [
    ["good", "done", (m) => m.stage === "done"],
    ["go", "moving", (m) => m.stage !== "done" && share(m.stage) > 0],
    ["plain", "on legacy", (m) => !m.held && share(m.stage) === 0],
    ["bad", "held", (m) => m.held],
  ].map(([tone, text, is]) => all.some(is) && h("span.badge", { class: tone }, `${number(all.filter(is).length)} ${text}`));
  return card("progress", "The whole move", null,
    h("p.headline", h("b", percent(rate)), " answered by Go"),
    h("div.measure", h("span.muted", `of ${plural(calls, "call")} at the present stages`)),
    split(rate),
    h("div.counts", counts));
}

export function list(all) {
  const item = (m) => {
    const { tone, text } = verdict(m);
    return h("li", h("a", { href: `#${new URLSearchParams({ migration: m.name })}`, "aria-current": m.name === state.view?.name && "true" },
      h("div.row", h("strong", m.name), h("span.badge", { class: tone }, text)),
      split(share(m.stage)),
      h("div.row.muted", h("span", m.stage, m.held && ", held"), h("span", m.compared > 0 && `${percent(1 - m.mismatched / m.compared)} agree`))));
  };
  return all.length > 0 && card("list", "Migrations", null, h("nav", h("ul", all.map(item))));
}
