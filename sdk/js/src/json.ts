// A rounded integer is a wrong result, and in a transcript a broken signature. So long ones are bigints.
// To ATL, 5.0 is not 5. So a float that JavaScript would write as an integer keeps its spelling on the side.

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
const LONG_INTEGER = /^-?\d{16,}$/;
const MAYBE_INEXACT = /\d{16}|\.0(?!\d)|\d[eE]\+?\d\d?(?![\w-])/;

/** For each parsed object or array, the text of its whole floats, by key. */
const wholeFloats = new WeakMap<object, Map<string, string>>();

export function randomHex(): string {
  return toHex(crypto.getRandomValues(new Uint8Array(16)));
}

export function toHex(bytes: Uint8Array): string {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** A number that is written back exactly as it was read. */
class Spelled {
  constructor(readonly text: string) {}

  toString(): string {
    return this.text;
  }
}

/** As `JSON.parse`, but an integer that a number cannot hold is a bigint. */
export function parseJson(text: string): any {
  const isLong = (token: string) => LONG_INTEGER.test(token) && !Number.isSafeInteger(Number(token));
  const isWholeFloat = (token: string) => /[.eE]/.test(token) && Number.isInteger(Number(token));
  if (!MAYBE_INEXACT.test(text)) return JSON.parse(text);
  return parseKeeping(
    text,
    (token) => isLong(token) || isWholeFloat(token),
    (token, holder, key) => {
      if (isLong(token)) return BigInt(token);
      wholeFloats.set(holder, (wholeFloats.get(holder) ?? new Map()).set(key, token));
      return Number(token);
    },
  );
}

/** For what is only passed on, and whose signature tells `5.0` from `5`. */
export function parseVerbatim(text: string): any {
  return parseKeeping(
    text,
    (token) => !token.startsWith('"'),
    (token) => new Spelled(token),
  );
}

function parseKeeping(
  text: string,
  chosen: (token: string) => boolean,
  keep: (token: string, holder: object, key: string) => unknown,
): any {
  const mark = randomHex();
  const marked = text.replace(STRING_OR_NUMBER, (token) => (chosen(token) ? `"${mark}${token}"` : token));
  return JSON.parse(marked, function (key, it) {
    return typeof it === "string" && it.startsWith(mark) ? keep(it.slice(mark.length), this, key) : it;
  });
}

/** As `JSON.stringify`, but it writes a bigint, and throws for what that would write as null or {}. */
export function stringifyJson(value: unknown): string {
  let mark = "";
  const text = JSON.stringify(value, function (key, it) {
    if (typeof it === "number") {
      if (!Number.isFinite(it)) throw new TypeError(`JSON cannot hold ${it}.`);
      const token = wholeFloats.get(this)?.get(key);
      if (token && Object.is(Number(token), it)) it = new Spelled(token);
    } else if (it instanceof Map || it instanceof Set) {
      throw new TypeError("JSON cannot hold a Map or a Set. Send an object or an array.");
    }
    return typeof it === "bigint" || it instanceof Spelled ? `${(mark ||= randomHex())}${it}` : it;
  });
  return mark ? text.replace(new RegExp(`"${mark}([^"]+)"`, "g"), "$1") : text;
}
