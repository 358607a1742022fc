// The questions that come before a move or a rollback.
import { about, call } from "./api.js";
import { h, patch } from "./dom.js";
import { rank } from "./format.js";
import { change, refresh, state } from "./state.js";

const dialog = document.getElementById("dialog");

// ask shows a form until send, which gets its fields, succeeds.
function ask({ title, content, verb, tone, send }) {
  const draw = (busy, problem) => patch(dialog, h("form", { onsubmit: submit, oninput: () => draw(false) },
    h("h2", { id: "question" }, title),
    content(Object.fromEntries(new FormData(dialog.querySelector("form") ?? undefined))),
    problem && h("p.banner.bad", { role: "alert" }, problem.status ? problem.message : "The gateway did not answer, so this may or may not have been done."),
    h("div.buttons",
      h("button", { type: "button", onclick: () => dialog.close() }, "Cancel"),
      h("button", { id: "confirm", class: tone, disabled: busy }, verb))));

  async function submit(event) {
    event.preventDefault();
    const fields = Object.fromEntries(new FormData(event.target));
    draw(true);
    try {
      const { migrations, warnings = [] } = await send(fields);
      const text = migrations.map((m) => `${m.name}: ${m.from} → ${m.stage}${m.held ? " (held)" : ""}`).join(", ");
      change(state, { notice: { text, warnings } });
      dialog.close();
      await refresh();
    } catch (problem) {
      draw(false, problem);
    }
  }

  dialog.replaceChildren();
  draw(false);
  dialog.showModal();
}

function meaning(stage, flag) {
  if (stage === "legacy") return "Legacy answers everyone, and nothing is compared.";
  if (stage === "shadow") return "Legacy answers everyone, and Go’s answers are compared with its own.";
  if (stage === "done") return `Go answers everyone${flag ? `, whatever the flag ${flag} says` : ""}. Legacy is not called, even when Go fails.`;
  if (/^[\d.]+%$/.test(stage)) return `Go answers ${stage} of keys${flag ? ` for which the flag ${flag} is on` : ""}, and both sides are compared.`;
  return "A stage is legacy, shadow, a share such as 25%, or done.";
}

function caution(m, to) {
  if (!(rank(to) > Math.max(0, rank(m.stage))) || m.guard.verdict === "promote") return null;
  const lead = m.held ? "It is held" : m.guard.against ? "The evidence is against it" : "There is not enough evidence";
  return h("p.banner.warn", `${lead}: ${m.guard.reason}`);
}

export function askMove(m, to) {
  ask({
    title: `Move ${m.name} from ${m.stage}`,
    content: ({ stage = to }) => [
      h("label", "To stage", h("input", { name: "stage", value: to, required: true, autocomplete: "off" })),
      h("p", meaning(stage.trim(), m.flag)),
      caution(m, stage.trim()),
    ],
    verb: "Move",
    tone: "primary",
    send: ({ stage }) => call(about(m.name, "move"), { stage: stage.trim() }),
  });
}

// With no migration, this is about all of them.
export function askRollback(m) {
  ask({
    title: `Roll back ${m?.name ?? "every migration"}`,
    content: () => [
      h("p", "Legacy answers every caller until a person makes the next move. No data is undone."),
      h("label", "Why (optional)", h("input", { name: "why", maxlength: 2000, autocomplete: "off" })),
    ],
    verb: "Roll back",
    tone: "danger solid",
    send: ({ why }) => call(m ? about(m.name, "rollback") : "api/rollback", { why }),
  });
}
