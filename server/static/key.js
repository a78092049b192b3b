// Where the key is kept: in this tab, unless its owner asks to stay signed in.

// Gateways mounted under different prefixes share one origin.
const NAME = `weirgate.key:${location.pathname}`;

export const currentKey = () => sessionStorage.getItem(NAME) ?? localStorage.getItem(NAME);

export function keepKey(key, onDevice = false) {
  (onDevice ? localStorage : sessionStorage).setItem(NAME, key);
}

export function replaceKey(key) {
  const old = currentKey();
  for (const store of [sessionStorage, localStorage])
    if (store.getItem(NAME) === old) store.setItem(NAME, key);
}

export function forgetKey() {
  if (localStorage.getItem(NAME) === currentKey()) localStorage.removeItem(NAME);
  sessionStorage.removeItem(NAME);
}

/** The first-run link has the key in its fragment, which must not stay in the address bar. */
export function takeKeyFromLink() {
  const key = new URLSearchParams(location.hash.slice(1)).get("key");
  if (!key || location.hash.startsWith("#/")) return false;
  history.replaceState(null, "", location.pathname + location.search);
  keepKey(key);
  return true;
}
