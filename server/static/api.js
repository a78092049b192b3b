// Requests to the gateway. Paths are relative, since it may be mounted under a prefix.

import { currentKey } from "./key.js";

const TITLES = {
  spend_cap_reached: "Out of credit",
  rate_limited: "A limit was reached",
  connection: "Connection lost",
  unauthorized: "Not signed in",
  forbidden: "Not allowed",
  not_found: "Not found",
  upstream_timeout: "No answer in time",
  upstream_unavailable: "The model is unavailable",
};
const ROOT = new URL("..", import.meta.url);

export class ApiError extends Error {
  constructor(message, code) {
    // A saved error has no code, only its text.
    const title = TITLES[code] ?? Object.values(TITLES).find((each) => message.startsWith(`${each}: `));
    super(message.replace(`${title}: `, ""));
    Object.assign(this, { code, title });
  }
}

const lostConnection = () =>
  new ApiError("The server can't be reached. Check the connection, then try again.", "connection");

/** Leaves out what is empty. */
export function withQuery(path, query = {}) {
  const text = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value || value === 0)));
  return text ? `${path}?${text}` : path;
}

export async function request(method, path, body, { signal, key = currentKey() } = {}) {
  if (key && /[^!-~]/.test(key)) throw new ApiError("A key has no spaces or accents.", "unauthorized");
  const headers = {
    ...(key && { authorization: `Bearer ${key}` }),
    ...(body && { "content-type": "application/json" }),
  };
  const response = await fetch(new URL(path, ROOT), {
    method,
    headers,
    signal,
    body: body && JSON.stringify(body),
  }).catch(() => {
    throw lostConnection();
  });
  if (response.ok) return response;
  const failure = await readFailure(response);
  if (response.status === 401) dispatchEvent(new CustomEvent("key-refused", { detail: failure }));
  throw failure;
}

/** `/v1` routes nest their error, agent routes don't, and a proxy may send anything. */
async function readFailure(response) {
  const { error, code } = (await response.json().catch(() => null)) ?? {};
  if (typeof error === "string") return new ApiError(error, code);
  if (error?.message) return new ApiError([error.message, error.next].filter(Boolean).join(" "), error.code);
  return new ApiError(
    `The server answered with the status ${response.status}.`,
    response.status > 501 && "connection",
  );
}

export const send = async (...parts) => (await request(...parts)).json();

export const get = (path, query) => send("GET", withQuery(path, query));

/** Yields each frame of a run. A stream that stops short of `end` is a lost connection. */
export async function* frames(path, body, signal) {
  const response = await request("POST", path, body, { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  let ended = false;
  for (let read; !(read = await reader.read().catch(() => ({ done: true }))).done;) {
    const lines = read.value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    for (const line of lines) {
      if (!line.startsWith("data: ")) continue;
      const frame = JSON.parse(line.slice(6));
      ended ||= frame.type === "end";
      yield frame;
    }
  }
  if (!ended) throw lostConnection();
}
