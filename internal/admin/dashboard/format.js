export const number = (n) => (n ?? 0).toLocaleString("en");
export const plural = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const sum = (list, of) => list.reduce((total, item) => total + of(item), 0);

export const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;

// percent never rounds to 0% or to 100%: one mismatch is not none.
export function percent(rate) {
  if (!Number.isFinite(rate)) return "–";
  if (rate > 0.999 && rate < 1) return ">99.9%";
  if (rate > 0 && rate < 0.00001) return "<0.001%";
  return `${Number((100 * rate).toPrecision(rate < 0.1 ? 2 : 3))}%`;
}

// agreement is that of a migration or an endpoint. Noise is not agreement.
export const agreement = ({ compared, mismatched, noise }) => percent((compared - mismatched - noise) / compared);

export const milliseconds = (ms) => (ms >= 1000 ? `${brief(ms / 1000)} s` : `${Number(ms.toPrecision(2))} ms`);

export function duration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.round(Math.max(0, seconds) / size)} ${unit}`;
}

export const age = (at) => duration((Date.now() - Date.parse(at)) / 1000);
export const clock = (at) => new Date(at).toLocaleTimeString("en-GB");
export const moment = (at) => `${new Date(at).toLocaleDateString("en", { month: "short", day: "numeric" })}, ${clock(at)}`;

// rank puts stages in order, and share is how much of the keys one gives to Go.
export const rank = (stage) => ({ legacy: -2, shadow: -1, done: 101 })[stage] ?? parseFloat(stage);
export const share = (stage) => Math.min(100, Math.max(0, rank(stage))) / 100;
