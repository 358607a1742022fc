const key = "graft.session";
const patience = 20_000;

// Where storage is forbidden, the session lasts as long as the page.
let session = null;
try {
  session = localStorage.getItem(key);
} catch { /* see above */ }

function keep(value) {
  session = value;
  try {
    if (value) localStorage.setItem(key, value);
    else localStorage.removeItem(key);
  } catch { /* see above */ }
}

export const signedIn = () => session !== null;
export const signOut = () => keep(null);

export async function signIn(ticket) {
  keep((await call("session", {}, ticket)).session);
}

// call makes a GET, or with a body a POST. A refusal is thrown with its status, and a failure to get through has none.
export async function call(path, body, pass = session) {
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers: { Authorization: `Bearer ${pass}` },
    credentials: "omit",
    signal: AbortSignal.timeout(patience),
  });
  if (response.ok) return response.json();
  if (response.status === 401 && pass === session) session = null;
  const refusal = await response.json().catch(() => ({}));
  throw Object.assign(new Error(refusal.error ?? `the admin port answered ${response.status}`), { status: response.status });
}

export const about = (name, rest) => `api/migrations/${encodeURIComponent(name)}/${rest}`;
