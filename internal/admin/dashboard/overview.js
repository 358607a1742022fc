// The whole move, and the list of migrations.
import { card, h } from "./dom.js";
import { agreement, number, percent, share, sum } from "./format.js";
import { verdict } from "./migration.js";
import { state } from "./state.js";

const split = (rate) => h("div.split", { "--share": `${100 * (rate || 0)}%` });

const endpointsShown = 6;

// onGo is how much of an endpoint's traffic goes to Go now.
const onGo = (e) => (e.side === "go" ? 1 : e.side === "both" ? (e.stage && !e.flag ? share(e.stage) : e.by_go / e.requests) : 0);

export function progress(all) {
  const { endpoints } = state.routes;
  const moved = (field) => (endpoints.length > 0 ? sum(endpoints, (e) => e[field] * onGo(e)) / sum(endpoints, (e) => e[field]) : NaN);
  const measure = (name, rate, text) => [h("div.measure", h("span.muted", name), h("span", text)), split(rate)];
  const whole = endpoints.filter((e) => e.side === "go").length;
  const counts = [
    ["good", "done", (m) => m.stage === "done"],
    ["go", "moving", (m) => m.stage !== "done" && share(m.stage) > 0],
    ["plain", "on legacy", (m) => !m.held && share(m.stage) === 0],
    ["bad", "held", (m) => m.held],
  ].map(([tone, text, is]) => all.some(is) && h("span.badge", { class: tone }, `${number(all.filter(is).length)} ${text}`));
  return card("progress", "The whole move", null,
    h("p.headline", h("b", percent(moved("request_share"))), " of requests go to Go"),
    split(moved("request_share")),
    measure("Time spent answering", moved("time_share"), percent(moved("time_share"))),
    measure("Endpoints", whole / endpoints.length, `${number(whole)} of ${number(endpoints.length)}`),
    h("div.counts", counts));
}

export function list(all) {
  const item = (m) => {
    const { tone, text } = verdict(m);
    return h("li", h("a", { href: `#${new URLSearchParams({ migration: m.name })}`, "aria-current": m.name === state.view?.name && "true" },
      h("div.row", h("strong", m.name), h("span.badge", { class: tone }, text)),
      split(share(m.stage)),
      h("div.row.muted", h("span", m.stage, m.flag && ", by flag", m.held && ", held"), h("span", m.compared > 0 && `${agreement(m)} agree`))));
  };
  return all.length > 0 && card("list", "Migrations", null, h("nav", h("ul", all.map(item))));
}

export function remaining() {
  const left = state.routes.endpoints.filter((e) => e.side === "legacy" || e.side === "both");
  const item = (e) => h("li",
    h("div.row", h("code", `${e.method} ${e.host ?? ""}${e.path}`.trim()), h("span", percent(e.request_share))),
    h("small", `${percent(e.time_share)} of time; `, e.migration ? `${e.migration} at ${e.stage}` : "no migration"));
  return left.length > 0 && card("remaining", "Left to move", h("span.muted", "Share of requests"),
    h("ul", left.slice(0, endpointsShown).map(item)),
    left.length > endpointsShown && h("small", h("code", "graft routes"), ` lists ${number(left.length - endpointsShown)} more.`));
}
