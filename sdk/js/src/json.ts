// A rounded integer is a wrong result, and in a transcript a broken signature. So long ones are bigints.

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
const LONG_INTEGER = /^-?\d{16,}$/;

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
  return /\d{16}/.test(text) ? parseKeeping(text, isLong, BigInt) : JSON.parse(text);
}

/** For what is only passed on, and whose signature tells `5.0` from `5`. */
export function parseVerbatim(text: string): any {
  return parseKeeping(
    text,
    (token) => !token.startsWith('"'),
    (token) => new Spelled(token),
  );
}

function parseKeeping(text: string, chosen: (token: string) => boolean, keep: (token: string) => unknown): any {
  const mark = randomHex();
  const marked = text.replace(STRING_OR_NUMBER, (token) => (chosen(token) ? `"${mark}${token}"` : token));
  return JSON.parse(marked, (_key, it) =>
    typeof it === "string" && it.startsWith(mark) ? keep(it.slice(mark.length)) : it,
  );
}

/** As `JSON.stringify`, but it writes a bigint, and throws for NaN or an infinity in place of writing null. */
export function stringifyJson(value: unknown): string {
  let mark = "";
  const text = JSON.stringify(value, (_key, it) => {
    if (typeof it === "number" && !Number.isFinite(it)) throw new TypeError(`JSON cannot hold ${it}.`);
    return typeof it === "bigint" || it instanceof Spelled ? `${(mark ||= randomHex())}${it}` : it;
  });
  return mark ? text.replace(new RegExp(`"${mark}([^"]+)"`, "g"), "$1") : text;
}
