// Two texts, lined up to be read side by side.

const deepest = 64;
const mostCells = 2_000_000;

// text reads the API's form of any bytes: a string, or {base64} if they are not UTF-8.
export function text(value) {
  if (typeof value?.base64 !== "string") return typeof value === "string" ? value : JSON.stringify(value) ?? "";
  const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
  return atob(value.base64).replace(/[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}|[\x80-\xff]/g, (run) => {
    const bytes = Uint8Array.from(run, (c) => c.charCodeAt(0));
    try {
      return decoder.decode(bytes);
    } catch {
      return [...bytes].map((b) => `\\x${b.toString(16)}`).join("");
    }
  });
}

// layOut indents JSON and sorts its keys, so that only real differences stand out. Numbers keep their digits, which
// JSON.parse would round. Anything else, or anything too deep, comes back as it is.
export function layOut(source) {
  let next = 0;
  let tokens;
  const value = (indent) => {
    const token = tokens[next++];
    const close = token === "{" ? "}" : token === "[" ? "]" : null;
    if (!close) return token[0] === '"' ? JSON.stringify(JSON.parse(token)) : token;
    if (indent.length > 2 * deepest) throw new RangeError("too deep");
    const inner = `${indent}  `;
    const items = [];
    while (tokens[next] !== close) items.push([close === "}" ? `${value(inner)}: ` : "", value(inner)]);
    next++;
    items.sort(([a], [b]) => (a < b ? -1 : Number(a > b)));
    return items.length === 0 ? token + close : `${token}\n${items.map(([key, item]) => inner + key + item).join(",\n")}\n${indent}${close}`;
  };
  try {
    JSON.parse(source);
    tokens = source.match(/"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{}]|[^\s,:[\]{}"]+/g);
    return value("");
  } catch {
    return source;
  }
}

// common returns how many items two lists share at their start, and then at their end.
export function common(a, b, same = Object.is) {
  const most = Math.min(a.length, b.length);
  let head = 0;
  let tail = 0;
  while (head < most && same(a[head], b[head])) head++;
  while (head + tail < most && same(a.at(-1 - tail), b.at(-1 - tail))) tail++;
  return [head, tail];
}

// align returns rows of [left, right, differs], in which a side with no line is undefined. It follows the longest common
// subsequence, and pairs lines in order where that would take too long to find.
export function align(left, right, key = (line) => line) {
  const [a, b] = [left.map(key), right.map(key)];
  const [head, tail] = common(a, b);
  const [n, m] = [a.length - head - tail, b.length - head - tail];
  const matches = Array.from({ length: head }, (_, i) => [i, i]);
  if (n * m <= mostCells) {
    const longest = Array.from({ length: n + 1 }, () => new Uint16Array(m + 1));
    for (let i = n - 1; i >= 0; i--) {
      for (let j = m - 1; j >= 0; j--) {
        longest[i][j] = a[head + i] === b[head + j] ? longest[i + 1][j + 1] + 1 : Math.max(longest[i + 1][j], longest[i][j + 1]);
      }
    }
    for (let i = 0, j = 0; i < n && j < m; ) {
      if (a[head + i] === b[head + j]) matches.push([head + i++, head + j++]);
      else if (longest[i + 1][j] >= longest[i][j + 1]) i++;
      else j++;
    }
  }
  for (let k = tail; k >= 0; k--) matches.push([a.length - k, b.length - k]);

  const rows = [];
  let [i, j] = [0, 0];
  for (const [toI, toJ] of matches) {
    while (i < toI || j < toJ) {
      const [l, r] = [i < toI ? i++ : -1, j < toJ ? j++ : -1];
      rows.push([left[l], right[r], a[l] !== b[r]]);
    }
    if (i < a.length) rows.push([left[i++], right[j++], false]);
  }
  return rows;
}
