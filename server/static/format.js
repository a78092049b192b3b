// Numbers, money and times as people read and write them.

const DOLLARS = /^\$?(\d{1,3}(?:,\d{3})+|\d*)(?:\.(\d*))?$/;
const MOST_MICRO = 10 ** 15;

/** The digits only, as they go back into a form. */
export function dollarDigits(micro) {
  const digits = String(Math.abs(micro)).padStart(7, "0");
  return `${count(Number(digits.slice(0, -6)))}.${digits.slice(-6).replace(/0{1,4}$/, "")}`;
}

export const dollars = (micro) => `${micro < 0 ? "-" : ""}$${dollarDigits(micro)}`;

/** Exact or refused: the digits are moved, and no fraction is ever computed. */
export function toMicro(text) {
  const [, whole = "", fraction = ""] = DOLLARS.exec(text.trim()) ?? [];
  if (!(whole + fraction) || /^0.*,/.test(whole))
    throw new Error(`“${text}” is not an amount of dollars. Write it like 1200.50.`);
  if (/[1-9]/.test(fraction.slice(6))) throw new Error(`${text} has more than six decimal places.`);
  const micro = Number(whole.replaceAll(",", "") + fraction.slice(0, 6).padEnd(6, "0"));
  if (micro > MOST_MICRO) throw new Error(`${text} is more than ${dollars(MOST_MICRO)}.`);
  return micro;
}

export const count = (number) => number.toLocaleString("en-US");

export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export function duration(ms) {
  if (ms == null) return "–";
  return ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`;
}

export function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  return `${Number((bytes / 1000 ** power).toFixed(1))} ${["B", "kB", "MB", "GB"][power]}`;
}

const formatter = (options) => {
  let format;
  return (when) => (format ??= new Intl.DateTimeFormat(undefined, options)).format(new Date(when));
};
const CLOCK = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
export const moment = formatter({ month: "short", day: "numeric", ...CLOCK });
export const shortDay = formatter({ month: "short", day: "numeric", timeZone: "UTC" });

export function asText(value) {
  return typeof value === "string" ? value : (JSON.stringify(value ?? undefined, null, 2) ?? "");
}
