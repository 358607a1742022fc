// Runs in the dashboard's page, and returns what is wrong with its modules.
async () => {
  const [{ align, layOut, text }, { percent }, { patch }, { samples }, { list }, { migration }, { state }] = await Promise.all(
    ["diff", "format", "dom", "samples", "overview", "migration", "state"].map((name) => import(new URL(`${name}.js`, location))));
  const faults = [];
  const equal = (what, got, want) => JSON.stringify(got) === JSON.stringify(want) || faults.push(`${what}: ${JSON.stringify(got)}, want ${JSON.stringify(want)}`);

  equal("layOut", layOut('{"b":[1.0,{}],"a":"\\u00e9\\",:"}'), '{\n  "a": "é\\",:",\n  "b": [\n    1.0,\n    {}\n  ]\n}');
  for (const source of ["", '{"a":', "<p>", "[".repeat(5000) + "]".repeat(5000)]) equal("layOut of what it cannot", layOut(source), source);
  equal("text", text({ base64: btoa("\xc3\xa9\xe9!\xed\xa0\x80") }), "é\\xe9!\\xed\\xa0\\x80");
  equal("percent", [0, 1e-9, 0.0512, 0.99999, 1, NaN].map(percent), ["0%", "<0.001%", "5.1%", ">99.9%", "100%", "–"]);
  equal("align", align([..."abcd"], [..."xbde"]), [["a", "x", true], ["b", "b", false], ["c", null, true], ["d", "d", false], [null, "e", true]]);

  // Laying out changes no value, and lining up loses no line and marks just those that differ.
  let seed = 1;
  const pick = (n) => (seed = (seed * 48271) % 2147483647) % n;
  const some = (most, make) => Array.from({ length: pick(most) }, make);
  const word = () => some(4, () => '"\\,:[]{} é\n'[pick(11)]).join("");
  const value = (depth) => [
    word, () => pick(99) / 8 - 5, () => null,
    () => some(4, () => value(depth + 1)), () => Object.fromEntries(some(4, (_, i) => [`k${i}${word()}`, value(depth + 1)])),
  ][pick(depth < 4 ? 5 : 3)]();
  for (let i = 0; i < 300; i++) {
    const v = value(0);
    equal("layOut", layOut(JSON.stringify(v)), JSON.stringify(v, null, 2));
    const sides = [0, 1].map(() => some(i < 3 ? 6000 : 9, () => `${pick(4)}`));
    const rows = align(...sides);
    equal("the lines", [0, 1].map((side) => rows.map((row) => row[side]).filter(Boolean)), sides);
    equal("wrongly marked", rows.filter(([a, b, differs]) => differs !== (a !== b)), []);
  }

  const drawn = (view) => {
    const box = document.createElement("div");
    patch(box, view);
    return box;
  };

  // Noise is not agreement, for a migration or for an endpoint.
  const counts = { compared: 200, mismatched: 20, noise: 50 };
  const noisy = { ...state.status.migrations[0], ...counts, endpoints: [{ method: "GET", path: "/", groups: [], ...counts }] };
  equal("a migration's agreement", drawn(list([noisy])).querySelector(".row.muted > :last-child").textContent, "65% agree");
  equal("an endpoint's agreement", drawn(migration(noisy, {})).querySelector(".endpoints td:nth-child(4)").textContent, "65%");

  const shown = (sample) => drawn(samples({ samples: [sample], index: 0 }));
  for (const [sample, want] of [
    [{}, "Legacy"],
    [{ args: [41], legacy: { result: 1 }, go: { error: "<b>no</b>" } }, '"error": "<b>no</b>"'],
    [{ function: { name: "total" }, legacy: { status: 0, body: { format: "json", text: "[12]" } }, go: {} }, "  12"],
    [{ legacy: 0, go: [true], differences: null }, "true"],
    [{ legacy: { status: 200 }, go: null }, "200"],
    [{ legacy: { status: 200, body: { format: "binary", size: 9, sha256: "ab" } }, go: { status: 200 } }, "(9 bytes, binary)"],
    [{ legacy: { status: 200, body: { text: "a\n".repeat(60_000) } }, go: { status: 200, body: { text: "b\n".repeat(60_000) } } }, "59,801 more lines"],
  ]) equal(`a sample with ${want}`, shown(sample).textContent.includes(want), true);

  try {
    document.createElement("div").innerHTML = "<b></b>";
    faults.push("the policy lets a string become markup");
  } catch { /* as it should */ }
  return faults;
}
