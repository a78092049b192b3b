// The place in the page is the URL's fragment: `#/calls?org=acme`.

import { withQuery } from "./api.js";

export const linkTo = (page, query) => withQuery(`#/${page}`, query);

export function go(page, query) {
  location.hash = linkTo(page, query);
}

/** Changes the address without drawing the page again. */
export const noteRoute = (page, query) => history.replaceState(null, "", linkTo(page, query));

export function currentRoute() {
  const [, page = "", query] = /^#\/([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { page, query: Object.fromEntries(new URLSearchParams(query)) };
}
