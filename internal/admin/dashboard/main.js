import { signIn, signOut, signedIn } from "./api.js";
import { h, patch } from "./dom.js";
import { clock } from "./format.js";
import { migration } from "./migration.js";
import { askRollback } from "./moves.js";
import { list, progress, remaining } from "./overview.js";
import { change, changes, choose, refresh, state } from "./state.js";

const pause = 2000;

function page() {
  const all = signedIn() && state.status?.migrations;
  const chosen = all && all.find((m) => m.name === state.view?.name);
  return [
    h("header.top",
      h("h1", h("img", { src: "icon.svg", alt: "" }), "graft"),
      all && h("span.pulse", { class: state.problem && "lost" }, state.problem ? `as of ${clock(state.updated)}` : "live"),
      all && h("div.buttons",
        all.length > 0 && h("button.danger", { id: "rollback-all", onclick: () => askRollback(null) }, "Roll back all"),
        h("button.quiet", { id: "sign-out", onclick: leave }, "Sign out"))),
    h("div.banners", { role: "status" }, signedIn() && banners()),
    !signedIn() && locked(),
    all && h("main", { class: state.problem && "stale" },
      h("div.side", progress(all), list(all), remaining()),
      chosen ? migration(chosen, state.view) : h("section.card", h("p.empty", "The gateway is running, with no migration."))),
  ];
}

function banners() {
  const { problem, notice, status } = state;
  return [
    problem && h("div.banner.bad", { id: "problem" }, problem.status ? problem.message : "The gateway does not answer. Trying again…"),
    status?.store_error && h("div.banner.warn", `The replicas cannot be reached, and nothing is promoted: ${status.store_error}`),
    status?.datafile_error && h("div.banner.warn", `The flags’ datafile is not current: ${status.datafile_error}`),
    notice && h("div.banner", { id: "notice", class: notice.warnings.length > 0 ? "warn" : "good" },
      h("div", h("strong", notice.text), notice.warnings.map((text) => h("p", `Warning: ${text}`))),
      h("button.quiet", { onclick: () => change(state, { notice: null }) }, "Dismiss")),
  ];
}

function locked() {
  const { problem } = state;
  return h("section.card.locked",
    h("h2", problem?.status === 401 ? "This link or session has expired" : "Open the dashboard by its link"),
    problem && problem.status !== 401 && h("p", problem.message),
    h("p", "For a new link, run this where the gateway runs:"),
    h("pre", "graft dashboard"));
}

function leave() {
  signOut();
  change(state, { status: null, view: null, notice: null, problem: null });
}

async function follow() {
  const ticket = location.hash.match(/^#ticket:([\w.-]*)/)?.[1];
  if (ticket !== undefined) {
    history.replaceState(null, "", location.pathname);
    await signIn(ticket).catch((problem) => Object.assign(state, { problem }));
  }
  choose();
  await refresh();
}

changes.addEventListener("change", () => {
  patch(document.getElementById("app"), page());
  const held = state.status?.migrations.filter((m) => m.held).length;
  document.title = held ? `graft: ${held} held` : "graft";
});
addEventListener("hashchange", follow);
document.addEventListener("visibilitychange", () => document.hidden || refresh());

await follow();
for (;;) {
  await new Promise((wake) => setTimeout(wake, pause));
  if (!document.hidden) await refresh();
}
