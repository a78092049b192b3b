// A reply's elements: images, audio, video, PDFs, files and code.

import { request } from "./api.js";
import { fill, h } from "./dom.js";
import { asText, size } from "./format.js";
import { icon } from "./icons.js";
import { button, copyButton } from "./widgets.js";

const STORED = /^\/api\/chat\/media\/[\w-]+$/;
const PASSIVE_IMAGE = /^image\/(png|jpeg|gif|webp|bmp)$/;
const NEW_TAB = { target: "_blank", rel: "noopener noreferrer" };
const blobs = new FinalizationRegistry((address) => URL.revokeObjectURL(address));

export function webAddress(url) {
  const address = /^(https?:\/\/|\/)/i.test(url) && URL.parse(url, location.href);
  return address ? address.href : null;
}

export const outsideLink = (href, ...content) => h("a", { href, ...NEW_TAB }, content);

export function codeBlock(text, label) {
  const heading = h(
    ".code-heading",
    h("span", label || "Code"),
    copyButton("Copy the code", () => text),
  );
  return h(".code", heading, h("pre", { tabindex: 0 }, h("code", text)));
}

/** The key goes to stored media only, and only a picture that can't run anything becomes a blob. */
async function point(node, attribute, url) {
  if (!STORED.test(url)) return node.setAttribute(attribute, url);
  try {
    const blob = await (await request("GET", url.slice(1))).blob();
    if (!PASSIVE_IMAGE.test(blob.type)) throw new TypeError(blob.type);
    node.setAttribute(attribute, URL.createObjectURL(blob));
    blobs.register(node, node.getAttribute(attribute));
  } catch {
    node.dispatchEvent(new Event("error"));
  }
}

function loading(node, url, name) {
  const failed = () =>
    node.replaceWith(h("span.file", icon("alert"), h("span", name, h("small", "Could not be loaded"))));
  node.addEventListener("error", failed);
  point(node, "src", url);
  return node;
}

function image({ url, alt, name, width }) {
  const label = asText(alt || name || "Image");
  return loading(h("img.picture", { alt: label, width: Number(width) || null }), url, label);
}

function player({ type, url, name, loop, autoplay }) {
  const label = asText(name) || (type === "audio" ? "Audio" : "Video");
  // Only a silent video starts by itself, or opening an old conversation would make a noise.
  const starts = Boolean(autoplay) && type === "video";
  const node = h(type, {
    controls: true,
    preload: "metadata",
    loop: Boolean(loop),
    autoplay: starts,
    "aria-label": label,
  });
  node.muted = starts;
  return h("figure", loading(node, url, label), name && h("figcaption", label));
}

function fileName({ url, name }) {
  return asText(name) || (webAddress(url) && new URL(webAddress(url)).pathname.split("/").pop()) || "File";
}

function file(element) {
  const details = [asText(element.mimeType), Number(element.size) > 0 && size(element.size)]
    .filter(Boolean)
    .join(" · ");
  const name = fileName(element);
  const link = h(
    "a.file",
    { download: name, ...NEW_TAB },
    icon("file"),
    h("span", name, details && h("small", details)),
  );
  point(link, "href", element.url);
  return link;
}

/**
 * Chromium shows no PDF in a sandboxed frame, and any other frame would run a web page found at the address.
 * So the frame gets a copy of the bytes, with a type that only the PDF viewer opens.
 */
async function pdfFrame(element) {
  const response = await fetch(element.url);
  const bytes = await response.blob();
  if (!response.ok || !(await bytes.slice(0, 1024).text()).includes("%PDF-")) throw new TypeError("No PDF");
  const src = URL.createObjectURL(new Blob([bytes], { type: "application/pdf" }));
  const frame = h("iframe", { title: fileName(element), src });
  blobs.register(frame, src);
  return frame;
}

function pdf(element) {
  const link = file({ mimeType: "PDF", ...element });
  if (STORED.test(element.url) || !webAddress(element.url)) return link;
  const preview = h("div", { role: "status" });
  const toggle = button("Preview", async () => {
    const opens = !preview.firstChild;
    const waiting = h("p.muted", "Loading…");
    toggle.textContent = opens ? "Hide" : "Preview";
    fill(preview, opens && waiting);
    if (!opens) return;
    const refused = () => h("p.muted", "This file can't be shown here. Use its link instead.");
    waiting.replaceWith(await pdfFrame(element).catch(refused));
  });
  return h(".pdf", h(".row", link, toggle), preview);
}

const BY_ADDRESS = new Map(Object.entries({ image, audio: player, video: player, pdf, file }));

export function mediaElement(element) {
  if (element.type === "code")
    return codeBlock(asText(element.content), asText(element.name || element.language));
  const allowed = webAddress(element.url) || /^data:image\//i.test(element.url);
  return allowed ? BY_ADDRESS.get(element.type)?.(element) : null;
}

/** An address that a model wrote can carry the conversation away, so nothing is fetched before a click. */
export function heldImage(url, alt) {
  const address = webAddress(url);
  if (!address) return alt;
  const onclick = (event) => {
    event.preventDefault(); // It may lie inside a link.
    held.replaceWith(image({ url: address, alt }));
  };
  const words = h("span", alt, h("small", `Load the image from ${new URL(address).host}`));
  const held = h(
    "button.file.held-image",
    { type: "button", title: address, onclick },
    icon("download"),
    words,
  );
  return held;
}
